import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from Orange.regression import LinearRegressionLearner
from scipy.spatial.distance import cdist, pdist

from orangecontrib.forests.analysis.applicability import Dissimilarity, fit_applicability
from orangecontrib.forests.analysis.thresholds import held_out_threshold
from orangecontrib.forests.engine.errors import InputError
from orangecontrib.forests.learners import BoostedLearner, ForestLearner, load_model
from orangecontrib.forests.learners.presence import best_threshold
from tests.support import table_of


@given(st.integers(0, 999), st.sampled_from([1, 4, 20]), st.booleans())
def test_index_and_threshold_follow_the_definition(seed, width, grouped):
    random = np.random.default_rng(seed)
    x, new, weights = random.normal(5, 3, (60, width)), random.normal(5, 6, (30, width)), random.random(width)
    groups = np.arange(60) // (10 if grouped else 1)
    found = Dissimilarity(x, None, weights, groups)

    train, test = ((each - x.mean(axis=0)) / x.std(axis=0, ddof=1) * weights for each in (x, new))
    mean = pdist(train).mean()
    np.testing.assert_allclose(found.index(new), cdist(test, train).min(axis=1) / mean, rtol=1e-6)
    held_out = np.where(groups[:, None] == groups, np.inf, cdist(train, train)).min(axis=1) / mean
    first, third = np.percentile(held_out, [25, 75])
    assert found.threshold == pytest.approx(held_out[held_out <= third + 1.5 * (third - first)].max(), rel=1e-6)


def test_categories_are_equally_far_apart():
    x = np.repeat([[0.0], [1], [2]], 5, axis=0)
    assert Dissimilarity(x, np.array([True])).index(np.array([[1.0], [7]])) == pytest.approx([0, 0.5**0.5 * 14 / 10])


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    rain, noise = random.random((2, 200))
    return table_of("crop", rain=rain, noise=noise, soil=["clay", "sand"] * 100, crop=rain * 10)


ROWS = np.array([[0.5, 0.5, 0], [3, 0.5, 0], [0.5, 1.05, 1], [1.2, -3, 0], [np.nan, 0.5, np.nan]])


@pytest.mark.parametrize("learner", [ForestLearner(n_estimators=30, max_features=3), BoostedLearner(n_estimators=10)])
def test_only_variables_that_matter_make_a_row_unlike_the_training_rows(table, learner, tmp_path):
    model = learner(table)
    _, applicable, out_of_range = fit_applicability(model).assess(
        np.vstack([table.X[:1], ROWS[1:], table.X[0] + [0, 1, 0]])
    )
    assert applicable[[0, 1, 3, 5]].tolist() == [True, False, False, True]
    assert out_of_range.tolist() == [0, 1, 2, 2, 0, 2]

    model.save(tmp_path / "m.forest")
    loaded = load_model(tmp_path / "m.forest")
    assert [column.tolist() for column in fit_applicability(loaded).assess(ROWS)] == [[0, 1, 2, 2, 0]]
    np.testing.assert_allclose(fit_applicability(loaded, table).assess(ROWS), fit_applicability(model).assess(ROWS))


def test_any_model(table):
    assert fit_applicability(LinearRegressionLearner()(table)).assess(ROWS)[1][:2].tolist() == [True, False]


def test_one_group_is_refused():
    with pytest.raises(InputError, match="two groups"):
        Dissimilarity(np.eye(3), groups=np.zeros(3))


@given(st.integers(0, 999))
def test_the_threshold_has_the_best_sum_of_sensitivity_and_specificity(seed):
    random = np.random.default_rng(seed)
    present = np.arange(40) < 9
    scores = np.round(random.random(40) + 0.3 * present, 1)
    sums = {cut: np.mean(scores[present] >= cut) + np.mean(scores[~present] < cut) for cut in scores}
    found = best_threshold(present, scores)
    assert sums[found.value] == pytest.approx(max(sums.values())) == found.sensitivity + found.specificity


@pytest.mark.parametrize("learner", [ForestLearner(n_estimators=40), BoostedLearner(n_estimators=30)])
def test_the_threshold_is_not_flattered_by_training_rows(learner):
    noise, seen = np.random.default_rng(0).random((5, 2, 400)), ["presence", *["background"] * 3] * 100
    found = [held_out_threshold(learner(table_of("seen", a=a, b=b, seen=seen))) for a, b in noise]
    assert np.mean([each.sensitivity + each.specificity for each in found]) < 1.15  # on training rows it is 2
