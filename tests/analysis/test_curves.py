import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from Orange.data import Domain, Table
from Orange.preprocess import Continuize, Impute, Normalize
from Orange.projection import PCA
from Orange.regression import LinearRegressionLearner
from sklearn.datasets import make_friedman1
from sklearn.inspection import partial_dependence

from orangecontrib.forests.analysis.curves import (
    by_importance,
    curves_frame,
    dependence,
    response_curves,
    response_surface,
)
from orangecontrib.forests.analysis.interactions import interactions
from orangecontrib.forests.analysis.subject import subject_of
from orangecontrib.forests.engine import BoostedClassifier, BoostedRegressor, ForestClassifier, ForestRegressor
from orangecontrib.forests.engine.errors import InputError
from orangecontrib.forests.engine.work import Cancelled
from orangecontrib.forests.learners import BoostedLearner, ForestLearner, load_model
from tests.analysis.mixed import mixed_table
from tests.support import cancel_after, table_of

NAMES = [f"x{number}" for number in range(8)]


@pytest.fixture(scope="module")
def friedman():
    x, y = make_friedman1(2000, 8, noise=0.5, random_state=0)
    return table_of("y", **dict(zip(NAMES, x.T, strict=True)), y=y)


def by_hand(model, x, values):
    """Each row's outputs with some variables set."""
    varied = x.copy()
    varied[:, list(values)] = list(values.values())
    return model.outputs(varied)


@pytest.mark.parametrize(
    ("name", "learner", "estimator"),
    [
        ("housing", ForestLearner, ForestRegressor),
        ("housing", BoostedLearner, BoostedRegressor),
        ("iris", ForestLearner, ForestClassifier),
        ("iris", BoostedLearner, BoostedClassifier),
    ],
)
def test_agrees_with_scikit_learn(name, learner, estimator):
    table = Table(name)
    subject, names = subject_of(learner(n_estimators=10)(table), None, None), [v.name for v in table.domain.attributes]
    twin = estimator(n_estimators=10, random_state=0).fit(table.X, table.Y)
    for place, curve in enumerate(response_curves(subject, names[:4], 20, len(table))):
        expected = partial_dependence(
            twin, table.X, [place], custom_values={place: curve.points}, method="brute", kind="both"
        )
        np.testing.assert_allclose(curve.mean.T, expected["average"], atol=1e-9)
        np.testing.assert_allclose(curve.individual.T, expected["individual"], atol=1e-9)
    surface = response_surface(subject, names[2], names[0], 7)
    grids = dict(zip([2, 0], surface.points, strict=True))
    expected = partial_dependence(twin, table.X, [2, 0], custom_values=grids, method="brute")
    np.testing.assert_allclose(np.moveaxis(surface.mean, 2, 0), expected["average"], atol=1e-9)


@given(
    seed=st.integers(0, 1000),
    n_classes=st.sampled_from([0, 2, 3]),
    learner=st.sampled_from([ForestLearner, BoostedLearner]),
    chain=st.sampled_from([None, [], [Impute(), Continuize(), Normalize()]]),
    pair=st.permutations(range(4)),
    n_points=st.sampled_from([2, 9, 63, 64]),
)
def test_equals_predicting_every_point(seed, n_classes, learner, chain, pair, n_points):
    table = mixed_table(seed, n_classes)
    model = learner(n_estimators=3, preprocessors=chain)(table)
    subject, (a, b) = subject_of(model, None, 40), pair[:2]
    first, second = table.domain[a].name, table.domain[b].name
    (curve,) = response_curves(subject, [first], n_points, 40)
    expected = np.array([by_hand(model, subject.x, {a: point}) for point in curve.points])
    np.testing.assert_allclose(curve.individual, expected, atol=1e-9)
    np.testing.assert_allclose(curve.mean, expected.mean(axis=1), atol=1e-9)
    surface = response_surface(subject, first, second, 4)
    for i, j in np.ndindex(surface.mean.shape[:2]):
        values = {a: surface.points[0][i], b: surface.points[1][j]}
        np.testing.assert_allclose(surface.mean[i, j], by_hand(model, subject.x, values).mean(axis=0), atol=1e-9)


def test_many_rows_and_distinct_values():
    x = np.random.default_rng(0).random((70_000, 2))
    model = ForestLearner(n_estimators=1, min_samples_leaf=1, bootstrap=False)(
        table_of("y", a=x[:, 0], b=x[:, 1] > 2, y=x[:, 0])
    )
    grid = np.array([0.9, 0.1, 0.5])
    (each,) = dependence(model, model.source.table.X, {0: grid}, [[0]], "each")
    assert model.packed.codebook.code_type is np.uint32
    np.testing.assert_allclose(each[..., 0], np.repeat(grid[:, None], len(x), 1), atol=1e-3)


def test_recovers_the_shapes_of_friedmans_function(friedman):
    subject = subject_of(BoostedLearner(max_depth=3, n_estimators=200)(friedman), None, 500)
    order = by_importance(subject)
    assert order[0] == "x3"
    assert set(order[:5]) == set(NAMES[:5])
    parabola, line, noise = response_curves(subject, ["x2", "x3", "x7"])
    assert np.std(parabola.mean[:, 0] - 20 * (parabola.points - 0.5) ** 2) < 0.25
    assert np.polyfit(line.points, line.mean[:, 0], 1)[0] == pytest.approx(10, abs=0.5)
    assert noise.mean.std() < 0.1


@pytest.mark.parametrize("learner", [ForestLearner(), BoostedLearner()], ids=repr)
def test_finds_the_one_interaction_of_friedmans_function(friedman, learner):
    frame = interactions(subject_of(learner(friedman), None, 1000), NAMES).frame()
    assert len(frame) == 28
    assert (frame["First"][0], frame["Second"][0]) == ("x0", "x1")
    assert frame["Strength"][0] > 3 * frame["Strength"][1]


def test_h_is_friedmans_formula():
    x = np.random.default_rng(0).integers(5, size=(60, 3)).astype(float)
    model = ForestLearner(n_estimators=10)(
        table_of("y", a=x[:, 0], b=x[:, 1], c=x[:, 2], y=x[:, 0] * x[:, 1] + x[:, 2])
    )

    def centred(*places):
        effects = np.array([by_hand(model, x, {place: row[place] for place in places}).mean() for row in x])
        return effects - effects.mean()

    excess = centred(0, 1) - centred(0) - centred(1)
    found = interactions(subject_of(model, None, None), ["a", "b"]).frame().iloc[0]
    assert found["H"] ** 2 == pytest.approx((excess**2).sum() / (centred(0, 1) ** 2).sum())
    assert found["Strength"] == pytest.approx(excess.std())


@pytest.mark.parametrize("name", ["iris", "heart_disease"])
def test_boosted_stumps_have_no_interactions(name):
    table = Table(name)
    subject = subject_of(BoostedLearner(max_depth=1)(table), None, None)
    found = interactions(subject, [variable.name for variable in table.domain.attributes])
    for output in range(len(table.domain.class_var.values)):
        assert found.frame(output)[["Strength", "H"]].to_numpy().max() < 1e-6


def test_any_orange_model(friedman):
    model = LinearRegressionLearner()(friedman)
    subject = subject_of(model, None, 200)
    (curve,) = response_curves(subject, by_importance(subject)[:1], 5, 3)
    assert np.polyfit(curve.points, curve.mean[:, 0], 1)[0] == pytest.approx(model.coefficients[3])
    assert curve.individual.shape == (5, 3, 1)
    assert interactions(subject, NAMES[:3]).frame()["H"].max() < 1e-6


def test_a_preprocessor_that_mixes_variables():
    table = Table("iris")
    model = ForestLearner(n_estimators=5, preprocessors=[lambda data: PCA(n_components=2)(data)(data)])(table)
    (curve,) = response_curves(subject_of(model, None, None), ["petal length"], 3)
    np.testing.assert_allclose(curve.mean[2], by_hand(model, table.X, {2: curve.points[2]}).mean(axis=0))


def test_sparse_saved_and_reordered_data_give_the_same_curves(tmp_path):
    table = Table("iris")
    model = ForestLearner(n_estimators=5)(table)
    model.save(tmp_path / "iris.forest")
    saved, names = load_model(tmp_path / "iris.forest"), ["petal length", "sepal width"]
    expected = curves_frame(model, response_curves(subject_of(model, None, None), names))
    reordered = table.transform(Domain(table.domain.attributes[::-1]))
    for data in (Table.from_numpy(table.domain, sp.csr_matrix(table.X), table.Y), reordered):
        subject = subject_of(saved, data, None)
        assert curves_frame(saved, response_curves(subject, names)).equals(expected)
        assert by_importance(subject)[0].startswith("petal")
    with pytest.raises(InputError, match="Connect data"):
        subject_of(saved, None, None)


def test_refusals_and_cancelling():
    table = Table("iris")
    model = ForestLearner(n_estimators=5)(table)
    subject = subject_of(model, None, None)
    with pytest.raises(InputError, match="does not use 'height'"):
        response_curves(subject, ["height"])
    with pytest.raises(InputError, match="2 to 64"):
        response_curves(subject, ["petal width"], 65)
    with pytest.raises(InputError, match="two different"):
        response_surface(subject, "petal width", "petal width")
    with pytest.raises(InputError, match="no rows"):
        subject_of(model, table[:0], None)
    with pytest.raises(InputError, match="needs 'sepal length'"):
        subject_of(model, table[:, 1:], None)
    with pytest.raises(Cancelled):
        response_curves(subject, ["petal width", "petal length"], progress=cancel_after(2))
