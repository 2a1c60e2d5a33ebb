import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.utils.estimator_checks import check_estimator

from benchmarks.data import Arrays
from benchmarks.shapes import generated
from orangecontrib.forests.engine import (
    BoostedClassifier,
    BoostedRegressor,
    ForestClassifier,
    ForestRegressor,
    InputError,
)
from orangecontrib.forests.engine.forest import variables_per_split
from orangecontrib.forests.engine.work import Cancelled
from tests.engine import naive
from tests.support import cancel_after, real

CLASSIFIERS, REGRESSORS = [ForestClassifier, BoostedClassifier], [ForestRegressor, BoostedRegressor]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", CLASSIFIERS + REGRESSORS)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator(10), on_fail=None)
    assert len(results) > 40
    failed = {result["check_name"] for result in results if result["status"] == "failed"}
    assert failed <= {f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")}


@pytest.mark.parametrize("name", ["letters", "spambase", "california", "ames"])
def test_accuracy_is_scikit_learns(name):
    real(f"tables/{name}.csv.gz")
    gaps = []
    for seed in range(3):
        data = Arrays.of(name, seed, 0.3 if name in ("letters", "california") else 0.7)
        kinds = (
            (ForestClassifier, RandomForestClassifier) if data.classifies else (ForestRegressor, RandomForestRegressor)
        )
        ours, theirs = (
            kind(**data.forest_parameters, random_state=seed, n_jobs=2).fit(data.x, data.y) for kind in kinds
        )
        gaps.append(data.score(ours.predict(data.x_test)) - data.score(theirs.predict(data.x_test)))
    assert np.mean(gaps) > -0.005


def test_accuracy_is_scikit_learns_among_many_idle_variables():
    x, y = generated(40_000, 20, 2)
    ours, theirs = (
        kind(100, n_jobs=2, random_state=0).fit(x[:10_000], y[:10_000])
        for kind in (ForestClassifier, RandomForestClassifier)
    )
    assert ours.score(x[10_000:], y[10_000:]) > theirs.score(x[10_000:], y[10_000:]) - 0.005


@pytest.mark.parametrize("estimator", CLASSIFIERS)
@pytest.mark.parametrize(("start", "step"), [(1.8e9, 1), (1e39, 1e37), (0, 1e-60), (-1e308, 1e305), (1, 2**-52)])
def test_variables_keep_float64_resolution(estimator, start, step):
    x, y = start + step * np.arange(100.0)[:, None], np.arange(100) >= 37
    assert estimator(20).fit(x, y).score(x, y) == 1


@pytest.mark.parametrize("estimator", REGRESSORS)
@pytest.mark.parametrize(("start", "step"), [(1.8e9, 1), (0, 1e-9), (0, 1e39), (0, 1e200)])
def test_targets_keep_float64_resolution(estimator, start, step):
    x = np.arange(200.0)[:, None]
    predicted = estimator(40).fit(x, start + step * x[:, 0]).predict(x)
    assert np.abs((predicted - start) / step - x[:, 0]).mean() < 1


@pytest.mark.parametrize("estimator", REGRESSORS)
def test_absent_sparse_entries_are_zeros(estimator):
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 5)) * (random.random((300, 5)) < 0.4)
    x[::7, 0] = np.nan
    y = np.nan_to_num(x, nan=3).sum(axis=1)
    expected = estimator(10).fit(x, y).predict(x)
    np.testing.assert_array_equal(estimator(10).fit(sp.csr_matrix(x), y).predict(sp.csc_matrix(x)), expected)


def test_growth_limits_and_statistics():
    x, y = naive.messy_data(0, 400, 3)
    model = ForestClassifier(5, bootstrap=False, max_depth=6, min_samples_leaf=7).fit(x, y)
    for tree, leaves in enumerate(model.apply(x).T):
        sizes = np.unique(leaves, return_counts=True)[1]
        assert sizes.min() >= 7
        assert model.history_["leaves"][tree] == len(sizes) == model.history_["inner_nodes"][tree] + 1
    assert model.history_["depth"].max() == 6
    assert ForestClassifier(2, bootstrap=False, min_samples_split=400).fit(x, y).history_["leaves"].tolist() == [2, 2]


def test_majority_voting_gives_each_tree_one_vote():
    x, y = naive.messy_data(0, 300, 3)
    mean, majority = (ForestClassifier(7, max_depth=2, voting=voting).fit(x, y) for voting in ("mean", "majority"))
    votes = [naive.tree_outputs(mean.trees_, tree, x) for tree in range(7)]
    winners = [shares == shares.max(axis=1, keepdims=True) for shares in votes]
    np.testing.assert_allclose(
        majority.predict_proba(x), np.mean([won / won.sum(axis=1, keepdims=True) for won in winners], axis=0)
    )


def test_variables_per_split():
    settings = ["auto", "sqrt", "third", "all", None, 7, 0.5]
    assert [variables_per_split(setting, 30, True) for setting in settings] == [5, 5, 10, 30, 30, 7, 15]
    assert [variables_per_split("auto", count, False) for count in (30, 2)] == [10, 1]


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (ForestClassifier, {"n_estimators": 0}, "Number of trees .* from 1 to 100,000, not 0"),
        (ForestClassifier, {"n_estimators": 10**9}, "Number of trees"),
        (ForestClassifier, {"max_features": 6}, "only 5 variables"),
        (ForestClassifier, {"max_samples": 1.5}, "Rows per tree"),
        (ForestClassifier, {"criterion": "mse"}, "'gini' or 'entropy'"),
        (ForestClassifier, {"categorical_features": [9]}, "categorical_features"),
        (BoostedClassifier, {"learning_rate": float("nan")}, "Learning rate"),
        (BoostedClassifier, {"max_bin": 1}, "Bins"),
    ],
)
def test_settings_out_of_range_are_named(estimator, options, message):
    with pytest.raises(InputError, match=message):
        estimator(**options).fit(*naive.messy_data(0, 50, 2))


def test_too_little_memory_is_refused_early(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 10**8}))
    with pytest.raises(InputError, match="Not enough memory: a forest of 100,000 trees"):
        ForestRegressor(100_000).fit(*naive.messy_data(0, 3000))


@pytest.mark.parametrize("estimator", REGRESSORS)
def test_progress_rises_and_can_cancel(estimator):
    x, y, shares = *naive.messy_data(0, 3000), []
    estimator(50).fit(x, y, progress=shares.append)
    assert shares == sorted(shares) and shares[0] < 0.1 < 0.5 < shares[-1] <= 1
    with pytest.raises(Cancelled):
        estimator(20_000).fit(x, y, progress=cancel_after(4))


def test_a_pickle_has_no_rows_but_keeps_intervals():
    x, y = naive.messy_data(0, 300)
    model = ForestRegressor(30).fit(x, y)
    stored = pickle.dumps(model)
    assert x[:, 0].tobytes()[:8] not in stored
    np.testing.assert_array_equal(pickle.loads(stored).predict_quantiles(x, [0.1]), model.predict_quantiles(x, [0.1]))


def test_refitting_forgets_the_old_figures():
    model = ForestRegressor(20).fit(*naive.messy_data(0))
    assert model.oob_score_ != model.fit(*naive.messy_data(1)).oob_score_


def test_several_fits_at_once():
    x, y = naive.messy_data(0, 2000)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: ForestRegressor(10).fit(x, y).predict(x).tobytes(), range(4)))
    assert len(set(found)) == 1


def test_kernels_work_where_no_cache_folder_is_writable():
    script = """
import numba.core.caching as caching, os
usual = caching._CacheLocator.ensure_cache_path
def only_temporary(self):
    if "orange-forests-" not in self.get_cache_path():
        raise PermissionError
    usual(self)
caching._CacheLocator.ensure_cache_path = only_temporary
import numpy as np
from orangecontrib.forests.engine.ranking import rank
codes = rank(np.array([[5.0], [2.0]]), np.zeros(1, bool)).codes
print(codes.tolist(), "orange-forests-" in os.environ["NUMBA_CACHE_DIR"])
"""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True, env=environment).strip() == "[[2, 1]] True"
    )
