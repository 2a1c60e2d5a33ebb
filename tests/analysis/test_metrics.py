import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as reference

from orangecontrib.forests.analysis import metrics
from orangecontrib.forests.analysis.frames import as_text
from tests.engine.naive import seeds


@given(seeds, st.integers(2, 6))
def test_class_metrics_equal_scikit_learns(seed, k):
    random = np.random.default_rng(seed)
    actual, chances = random.integers(k, size=200), random.dirichlet(np.ones(k), 200)
    predicted = np.where(random.random(200) < 0.4, actual, chances.argmax(axis=1))
    counts = metrics.confusion_counts(actual, predicted, k)
    np.testing.assert_array_equal(counts, reference.confusion_matrix(actual, predicted))
    scores = (
        reference.accuracy_score,
        reference.balanced_accuracy_score,
        reference.cohen_kappa_score,
        reference.matthews_corrcoef,
    )
    assert list(metrics.overall_metrics(counts).values()) == pytest.approx(
        [score(actual, predicted) for score in scores]
    )
    for label, (_, row) in enumerate(metrics.class_metrics(counts, list("abcdef"[:k])).iterrows()):
        pair = actual == label, predicted == label
        expected = [pair[0].sum(), reference.recall_score(*pair), reference.recall_score(*pair, pos_label=False)]
        expected += [reference.precision_score(*pair), reference.f1_score(*pair), reference.matthews_corrcoef(*pair)]
        assert row.tolist() == pytest.approx(expected)
    expected_auc = reference.roc_auc_score(actual, chances if k > 2 else chances[:, 1], multi_class="ovr")
    assert metrics.mean_auc(actual, chances) == pytest.approx(expected_auc)


@given(seeds)
def test_the_best_threshold_reaches_the_highest_tss(seed):
    random = np.random.default_rng(seed)
    positive = np.arange(80) % 3 == 0
    scores = np.round(random.random(80) * 0.7 + 0.3 * positive, 1)
    false_alarms, hits, _ = reference.roc_curve(positive, scores)
    counts = metrics.confusion_counts(positive, scores > metrics.midway_threshold(positive, scores), 2)
    assert metrics.true_skill(counts) == pytest.approx((hits - false_alarms).max())


@given(seeds)
def test_regression_metrics(seed):
    random = np.random.default_rng(seed)
    observed = random.normal(size=30)
    predicted = 0.5 * observed + random.normal(size=30)
    slope, intercept = np.polyfit(observed, predicted, 1)
    error = np.sqrt(((predicted - slope * observed - intercept) ** 2).sum() / 28 / (30 * observed.var()))
    scores = (reference.r2_score, reference.root_mean_squared_error, reference.mean_absolute_error)
    expected = [*(score(observed, predicted) for score in scores), 2 * stats.t.sf(abs(slope) / error, 28), error]
    assert list(metrics.regression_metrics(observed, predicted).values()) == pytest.approx(expected)


def test_what_is_undefined_is_not_zero():
    row = metrics.class_metrics(np.array([[3, 0], [2, 0]]), ["a", "b"]).loc["b"]
    assert row["Sensitivity"] == 0 and np.isnan(row["Precision"]) and np.isnan(row["MCC"])


def test_numbers_as_text():
    values = [0.12345, 12.345, 1234.5, 3, 1e-7, np.nan, 1e39]
    assert list(map(as_text, values)) == ["0.123", "12.35", "1,234", "3", "1e-07", "", "1e+39"]
