from itertools import combinations
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from Orange.classification import LogisticRegressionLearner
from Orange.data import Domain, Table
from Orange.preprocess import Continuize, Impute
from Orange.projection import PCA
from scipy.special import expit, softmax

from benchmarks.shap_peer import tree_explainer
from orangecontrib.forests.analysis.contributions import contributions
from orangecontrib.forests.engine.errors import InputError
from orangecontrib.forests.engine.work import Cancelled
from orangecontrib.forests.learners import BoostedLearner, ForestLearner, load_model
from orangecontrib.forests.learners.single_tree import SingleTree
from tests.analysis.mixed import mixed_table
from tests.support import cancel_after, table_of


@pytest.mark.parametrize("learner", [ForestLearner, BoostedLearner])
@pytest.mark.parametrize("name", ["housing", "iris"])
def test_agrees_with_the_shap_package(name, learner):
    table = Table(name).copy()
    with table.unlocked():
        table.X[np.random.default_rng(0).random(table.X.shape) < 0.1] = np.nan
    model = learner(n_estimators=10)(table)
    peer = tree_explainer(model.packed)
    expected = np.atleast_3d(peer.shap_values(table.X, check_additivity=False))
    for output, label in enumerate(table.domain.class_var.values if name == "iris" else [None]):
        found = contributions(model, None, label)
        np.testing.assert_allclose(found.values, expected[..., output], atol=1e-9)
        assert found.base == pytest.approx(np.ravel(peer.expected_value)[output])


def test_agrees_with_xgboost_on_its_own_model():
    import xgboost

    table = Table("housing")
    booster = xgboost.train({"max_depth": 4}, xgboost.DMatrix(table.X, table.Y), 5)
    expected = booster.predict(xgboost.DMatrix(table.X), pred_contribs=True)
    found = contributions(BoostedLearner(n_estimators=5, max_depth=4)(table))
    np.testing.assert_allclose(found.values, expected[:, :-1], atol=1e-3)


def expectation(view, node, row, known, sources):
    """The weight below a node, and its mean prediction when only the `known` variables are."""
    if node < 0:
        return float(view.tree.leaves["weight"][~node]), view.tree.leaves["value"][~node]
    sides = [expectation(view, int(child), row, known, sources) for child in view.tree.nodes["child"][node]]
    weight, column = sides[0][0] + sides[1][0], view.tree.nodes["feature"][node]
    if sources[column] in known:
        return weight, sides[int(view.test_of(node).goes_right(row[column]))][1]
    return weight, sum(share * value for share, value in sides) / weight


@given(
    seed=st.integers(0, 1000),
    learner=st.sampled_from([ForestLearner, BoostedLearner]),
    chain=st.sampled_from([None, [], [Impute(), Continuize()]]),
)
def test_equals_the_definition_with_categories_and_missing_values(seed, learner, chain):
    table = mixed_table(seed, 0)
    model = learner(n_estimators=1, preprocessors=chain)(table)
    row, view, sources = model.preprocess(table.X[:1])[0], SingleTree(model, 0), model.sources_of_columns()
    subsets = [frozenset(known) for size in range(5) for known in combinations(range(4), size)]
    worth = {known: expectation(view, 0, row, known, sources)[1] for known in subsets}
    expected = [
        sum((worth[known | {i}] - worth[known]) / 4 / comb(3, len(known)) for known in subsets if i not in known)
        for i in range(4)
    ]
    np.testing.assert_allclose(contributions(model, table[:1]).values[0], expected, atol=1e-9)


@given(seed=st.integers(0, 1000), n_classes=st.sampled_from([0, 2, 3]), boosted=st.booleans())
def test_sums_to_the_prediction(seed, n_classes, boosted):
    table = mixed_table(seed, n_classes, 300)
    model = (BoostedLearner if boosted else ForestLearner)(n_estimators=5)(table)
    labels = table.domain.class_var.values if n_classes else [None]
    totals = np.column_stack([contributions(model, None, label).totals for label in labels])
    if boosted and n_classes:
        totals = expit(totals) if n_classes == 2 else softmax(totals, axis=1)
    np.testing.assert_allclose(totals, model.outputs(table.X), atol=1e-9)


def test_several_targets():
    heart = Table("heart_disease")
    table = heart.transform(Domain(heart.domain.attributes[2:], heart.domain.attributes[:2]))
    model = ForestLearner(n_estimators=5)(table)
    for output, choice in enumerate(["age", "gender = female", "gender = male"]):
        found = contributions(model, None, choice)
        np.testing.assert_allclose(found.totals, model.outputs(table.X)[:, output], atol=1e-9)
    np.testing.assert_array_equal(found.table().Y, table.Y)


def test_a_very_deep_tree_of_many_variables():
    x = np.eye(120)
    table = table_of("y", **{f"x{i}": column for i, column in enumerate(x)}, y=1.1 ** np.arange(120))
    model = ForestLearner(n_estimators=1, bootstrap=False, max_features="all", min_samples_leaf=1)(table)
    np.testing.assert_allclose(contributions(model).totals, table.Y, atol=1e-6)


def test_trees_without_splits():
    table = Table("housing")
    found = contributions(BoostedLearner(n_estimators=2, gamma=1e5, reg_lambda=1e5)(table), table[:3])
    assert not found.values.any()
    np.testing.assert_allclose(found.totals, found.predictions)


def test_a_class_without_training_rows():
    table = Table("iris")[50:]
    model = BoostedLearner(n_estimators=5)(table)
    found = contributions(model, None, "Iris-versicolor")
    np.testing.assert_allclose(expit(found.totals), model.outputs(table.X)[:, 1])
    with pytest.raises(InputError, match="No training row"):
        contributions(model, None, "Iris-setosa")
    assert contributions(model).unit == "Log-odds of Iris-virginica"


def test_table_and_steps(tmp_path):
    table = Table("heart_disease")
    BoostedLearner(n_estimators=5)(table).save(tmp_path / "heart.forest")
    found = contributions(load_model(tmp_path / "heart.forest"), table, most_rows=50)
    output = found.table()
    assert [v.name for v in output.domain.attributes] == [f"{v.name} (SHAP)" for v in table.domain.attributes]
    np.testing.assert_array_equal(output.Y, table.Y[found.subject.rows])
    np.testing.assert_array_equal(output.ids, table.ids[found.subject.rows])
    summed = output.X.sum(axis=1) + output.get_column("Base value")
    np.testing.assert_allclose(summed, output.get_column("Log-odds of 1"))
    np.testing.assert_allclose(expit(summed), output.get_column("Probability of 1"))
    steps = found.steps(7, 4)
    assert steps.index[-1] == "9 other variables"
    assert steps["Contribution"].sum() == pytest.approx(found.values[7].sum())
    classless = table.transform(Domain(table.domain.attributes))
    assert contributions(found.subject.model, classless).table().domain.class_var is None


def test_mixed_variables_are_explained_as_they_are():
    model = ForestLearner(n_estimators=5, preprocessors=[lambda data: PCA(n_components=2)(data)(data)])(Table("iris"))
    found = contributions(model)
    assert [variable.name for variable in found.variables] == ["PC1", "PC2"]
    np.testing.assert_allclose(found.totals, found.predictions, atol=1e-9)


def test_refusals_and_cancelling():
    table = Table("iris")
    model = ForestLearner(n_estimators=5)(table)
    with pytest.raises(InputError, match="Random Forest and Boosted Trees only"):
        contributions(LogisticRegressionLearner()(table))
    with pytest.raises(InputError, match="no class 'rose'"):
        contributions(model, None, "rose")
    with pytest.raises(Cancelled):
        contributions(model, progress=cancel_after(2))
