import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from Orange.base import Learner
from Orange.classification import KNNLearner, LogisticRegressionLearner, NaiveBayesLearner
from Orange.data import ContinuousVariable, DiscreteVariable, Domain, Table
from Orange.evaluation import CA, CrossValidation
from Orange.modelling import ConstantLearner, TreeLearner
from Orange.regression import KNNRegressionLearner, LinearRegressionLearner
from scipy.optimize import minimize
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict

from orangecontrib.forests.analysis.models import outputs_of
from orangecontrib.forests.analysis.predictions import predict_table
from orangecontrib.forests.analysis.regions import describe_regions, find_regions, region_numbers
from orangecontrib.forests.analysis.super_model import MEAN, METHODS, REGIONS, DisagreementModel, SuperLearner, Trial
from orangecontrib.forests.analysis.super_review import Review
from orangecontrib.forests.engine.errors import InputError
from orangecontrib.forests.engine.work import Cancelled
from orangecontrib.forests.geo.mapping import predict_map
from orangecontrib.forests.geo.raster_files import open_rasters
from orangecontrib.forests.learners import ForestLearner
from orangecontrib.forests.learners.tables import GROUP_KEY, with_metas
from tests.geo.support import read_raster, write_raster
from tests.support import cancel_after, table_of


def reviewed(table, learners, **settings):
    learner = SuperLearner(learners, **settings)
    return Review.of(learner.trial(table), learner)


def noisy_line(n_rows=300):
    random = np.random.default_rng(0)
    x = random.random((n_rows, 2))
    return table_of("y", a=x[:, 0], b=x[:, 1], y=3 * x[:, 0] + random.normal(0, 1, n_rows))


def test_held_out_predictions_agree_with_scikit_learn():
    table = Table("housing")
    trial = SuperLearner([LinearRegressionLearner()]).trial(table)
    folds = [(np.setdiff1d(np.arange(len(table)), rows), rows) for rows in trial.folds]
    np.testing.assert_allclose(
        trial.outputs[0, :, 0], cross_val_predict(LinearRegression(), table.X, table.Y, cv=folds)
    )


@given(seed=st.integers(0, 1000), n_members=st.integers(1, 5), scale=st.sampled_from([1e-8, 1, 1e12]))
def test_weights_are_the_best_convex_combination(seed, n_members, scale):
    random = np.random.default_rng(seed)
    y = random.normal(size=40)
    outputs = y + random.normal(size=40) * random.normal(size=(n_members, 1)) + random.normal(size=(n_members, 40))
    trial = Trial(table_of("y", a=y, y=y * scale), [], [], [], outputs[..., None] * scale, "", [])
    (weights,) = trial.blend("weights", 1, np.arange(40)).weights
    expected = minimize(
        lambda w: np.mean((w @ outputs - y) ** 2),
        np.full(n_members, 1 / n_members),
        bounds=[(0, 1)] * n_members,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(weights, expected.x, atol=1e-4)


def test_a_member_that_memorises_gets_no_credit_for_it():
    scores = reviewed(noisy_line(), [KNNRegressionLearner(n_neighbors=1), LinearRegressionLearner()]).scores()
    assert scores["Weight"].iloc[0] < 0.15
    assert scores["R²"].iloc[2] == pytest.approx(scores["R²"].iloc[1], abs=0.02)


def test_groups_stay_together():
    table = noisy_line(100)[np.repeat(np.arange(100), 4)]
    members = [KNNRegressionLearner(n_neighbors=1), LinearRegressionLearner()]
    assert reviewed(table, members).scores()["Weight"].iloc[0] > 0.9
    grouped = with_metas(table, [(ContinuousVariable("plot"), np.arange(400) // 4)])
    grouped.attributes[GROUP_KEY] = "plot"
    assert reviewed(grouped, members).scores()["Weight"].iloc[0] < 0.25


@pytest.mark.parametrize("method", METHODS)
def test_a_folds_own_targets_do_not_choose_its_weights(method):
    table = noisy_line()
    trial = SuperLearner([KNNRegressionLearner(), LinearRegressionLearner()]).trial(table)
    rows, y = trial.folds[0], table.Y.copy()
    y[rows] = 50 * trial.outputs[0, rows, 0] - 49 * trial.outputs[1, rows, 0]
    other = Trial(Table.from_numpy(table.domain, table.X, y), [], [], trial.folds, trial.outputs, "", [])
    np.testing.assert_allclose(other.held_out(method, 4)[rows], trial.held_out(method, 4)[rows])


def test_each_region_gets_its_best_member():
    random = np.random.default_rng(0)
    a, b, land = random.random(600), random.random(600), random.choice(["wet", "dry"], 600)
    y = np.where(land == "wet", 4 * a, 4 * b) + random.normal(0, 0.1, 600)
    table = table_of("y", a=a, b=b, land=land, y=y)

    class Follows(Learner):
        """Knows the truth about one kind of land."""

        def __init__(self, kind):
            super().__init__()
            self.name = kind

        def __call__(self, data, progress_callback=None):
            return LinearRegressionLearner()(data[data.X[:, 2] == data.domain["land"].values.index(self.name)])

    review = reviewed(table, [Follows("wet"), Follows("dry")], method=REGIONS, n_regions=8)
    assert review.scores()["R²"].iloc[2] > 0.98 > 0.3 > review.scores()["R²"].iloc[:2].max()
    assert np.std(review.model(table) - y) < 0.12
    assert review.regions()["Rows"].sum() == 600


def test_regions_follow_a_band_and_ignore_noise():
    random = np.random.default_rng(0)
    table = table_of(a=np.arange(640) // 20, b=random.random(640))
    losses, band = random.random((640, 2)), (table.X[:, 0] >= 10) & (table.X[:, 0] < 20)
    assert find_regions(table.X, table.domain.attributes, losses, 8) == []
    losses[np.arange(640), band.astype(int)] += 1
    cuts = find_regions(table.X, table.domain.attributes, losses, 8)
    rules = describe_regions(cuts, table.domain.attributes)
    assert len(rules) == 3
    assert set(rules[region_numbers(cuts, table.X)[300]].split(" and ")) == {"a ≥ 10", "a < 20"}


def test_mean_and_disagreement():
    table = Table("heart_disease")
    model = SuperLearner([ForestLearner(n_estimators=5), NaiveBayesLearner(), TreeLearner()], MEAN)(table)
    each = np.stack([member(table, member.Probs) for member in model.members])
    np.testing.assert_allclose(model(table, model.Probs), each.mean(axis=0))
    spread = DisagreementModel(model)
    np.testing.assert_allclose(spread(table), each[..., 1].std(axis=0))
    np.testing.assert_allclose(outputs_of(spread, table.X)[:, 0], spread(table))
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model))(table, model.Probs), each.mean(axis=0))


def test_predictions_and_disagreement_for_rows_and_cells(tmp_path):
    table = noisy_line()
    model = SuperLearner([ForestLearner(n_estimators=5), LinearRegressionLearner()])(table)
    first, second = (member(table) for member in model.members)
    paths = [tmp_path / "a.tif", tmp_path / "b.tif"]
    for path, column in zip(paths, table.X.T, strict=True):
        write_raster(path, column.reshape(15, 20))
    blended = model.blend.weights[0] @ [first, second]
    for each, expected in ((model, blended), (DisagreementModel(model), np.abs(first - second) / 2)):
        np.testing.assert_allclose(predict_table(each, table).table.get_column("prediction"), expected)
        predict_map(each, open_rasters(paths), tmp_path / "map.tif")
        np.testing.assert_allclose(read_raster(tmp_path / "map.tif").ravel(), expected, atol=1e-5)


def test_it_is_an_orange_learner():
    table = Table("iris")
    learner = SuperLearner([ForestLearner(n_estimators=5), KNNLearner(), ConstantLearner()], n_folds=3)
    assert CA(CrossValidation(k=2)(table, [learner], suppresses_exceptions=False))[0] > 0.9
    assert learner(table[50:])(table, 1)[:, 0].max() == 0


def test_variables_and_categories_are_matched_by_name():
    table = Table("titanic")
    model = SuperLearner([LogisticRegressionLearner(), ForestLearner(n_estimators=5)], MEAN)(table)
    flipped = [DiscreteVariable(variable.name, variable.values[::-1]) for variable in table.domain.attributes]
    other = Table.from_numpy(Domain(flipped), [len(variable.values) - 1 for variable in flipped] - table.X)
    np.testing.assert_allclose(model(other, model.Probs), model(table, model.Probs))
    with pytest.raises(InputError, match="needs 'status'"):
        model(table[:, 1:])


def test_outputs_of_a_review():
    review = reviewed(Table("iris"), [KNNLearner(), KNNLearner(n_neighbors=50)])
    assert len(set(review.names)) == 3
    np.testing.assert_allclose(CA(review.results()), review.scores()["Accuracy"])
    predictions = review.predictions()
    assert np.mean(predictions.get_column("Super Model") == predictions.Y) == review.scores()["Accuracy"].iloc[2]


def test_refusals_and_cancelling():
    iris = Table("iris")
    with pytest.raises(InputError, match="member 'linear regression' failed: Numeric target"):
        SuperLearner([KNNLearner(), LinearRegressionLearner()])(iris)
    with pytest.raises(InputError, match="Connect the learners"):
        SuperLearner([])(iris)
    with pytest.raises(InputError, match="one target"):
        SuperLearner([KNNLearner()])(iris[:, :4])
    with pytest.raises(InputError, match="folds are not possible"):
        SuperLearner([KNNLearner()])(iris[::50])
    with pytest.raises(Cancelled):
        SuperLearner([ForestLearner()])(iris, cancel_after(3))
