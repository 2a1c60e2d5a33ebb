import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from Orange.data import Domain, Table
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from scipy.stats import median_abs_deviation, spearmanr
from sklearn.metrics import adjusted_rand_score

from benchmarks.data import load
from orangecontrib.forests.analysis import proximity as module
from orangecontrib.forests.analysis.proximity import (
    annotated,
    distances,
    from_neighbours,
    impute_targets,
    impute_variables,
    outlier_scores,
    proximity,
)
from orangecontrib.forests.engine.errors import InputError
from orangecontrib.forests.engine.prediction import apply
from orangecontrib.forests.engine.work import Cancelled
from orangecontrib.forests.learners import BoostedLearner, ForestLearner
from tests.analysis.mixed import mixed_table
from tests.support import cancel_after, real, table_of


def changed(table, x=None, y=None):
    return Table.from_numpy(table.domain, table.X if x is None else x, table.Y if y is None else y, table.metas)


@given(seed=st.integers(0, 1000), n_classes=st.sampled_from([0, 2, 3]), leaf=st.sampled_from([1, 10]))
def test_equals_the_definitions(seed, n_classes, leaf):
    table = mixed_table(seed, n_classes)
    model = ForestLearner(n_estimators=7, min_samples_leaf=leaf)(table)
    leaves = apply(model.packed, table.X)
    together = leaves[:, :, None] == leaves[:, None, :]
    shares, found = together.mean(axis=0), proximity(table, model)
    np.testing.assert_allclose(distances(found), 1 - shares, atol=1e-12)

    scores = outlier_scores(found)
    for rows in [label == table.Y for label in range(n_classes)] or [np.ones(len(table), bool)]:
        raw = rows.sum() / (shares[rows][:, rows] ** 2).sum(axis=1)
        if spread := median_abs_deviation(raw, scale="normal"):
            np.testing.assert_allclose(scores[rows], (raw - np.median(raw)) / spread, rtol=1e-4, atol=1e-9)

    values = table.X[:, 0]
    donors = together & ~np.eye(len(table), dtype=bool) & ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        means = donors @ np.nan_to_num(values) / donors.sum(axis=2)
        expected = np.nansum(means, axis=0) / donors.any(axis=2).sum(axis=0)
    np.testing.assert_allclose(from_neighbours(found.neighbours, table.domain[0], values), expected, atol=1e-9)


def test_iris_without_its_labels():
    iris = Table("iris")
    found = proximity(iris.transform(Domain(iris.domain.attributes)))
    matrix = distances(found)
    assert "unsupervised" in found.description
    assert matrix.row_items is found.table
    clusters = fcluster(linkage(squareform(np.array(matrix)), "ward"), 3, "maxclust")
    assert adjusted_rand_score(iris.Y, clusters) > 0.55
    np.testing.assert_array_equal(distances(proximity(iris, use_target=False)), matrix)


def test_planted_wrong_labels_score_highest():
    iris, planted = Table("iris"), [3, 20, 60, 110, 140]
    y = iris.Y.copy()
    y[planted] = [1, 2, 0, 0, 1]
    _, scores, suggested = annotated(proximity(changed(iris, y=y)))
    assert set(planted) <= set(np.argsort(-scores)[:10])
    np.testing.assert_array_equal(suggested[planted], iris.Y[planted])


@pytest.mark.parametrize(("name", "n_rows"), [("california", 1500), ("votes", 435), ("diabetes", 768)])
def test_imputing_beats_the_mean_on_real_data(name, n_rows):
    real(f"tables/{name}.csv.gz")
    table = load(name)[np.random.default_rng(0).permutation(len(load(name)))[:n_rows]]
    hidden = (np.random.default_rng(1).random(table.X.shape) < 0.2) & ~np.isnan(table.X)
    x = np.where(hidden, np.nan, table.X)
    filled = impute_variables(changed(table, x), 30)
    np.testing.assert_array_equal(filled[~np.isnan(x)], x[~np.isnan(x)])
    errors = []
    for place, variable in enumerate(table.domain.attributes):
        truth, ours, known = table.X[hidden[:, place], place], filled[hidden[:, place], place], x[:, place]
        if variable.is_discrete:
            commonest = np.bincount(known[~np.isnan(known)].astype(int)).argmax()
            errors.append(np.mean(ours != truth) / np.mean(commonest != truth))
        else:
            errors.append(np.sqrt(np.mean((ours - truth) ** 2) / np.mean((np.nanmean(known) - truth) ** 2)))
    assert np.mean(errors) < 0.95


def test_imputed_variables_know_nothing_of_the_target():
    table = mixed_table(0, 2)
    first, second = (annotated(proximity(changed(table, y=y), n_trees=10), True)[0] for y in (table.Y, table.Y[::-1]))
    np.testing.assert_array_equal(first.X, second.X)
    assert not np.isnan(first.X).any()
    np.testing.assert_array_equal(first.get_column("Imputed values"), np.isnan(table.X).sum(axis=1))


def test_one_forest_serves_many_incomplete_variables():
    random = np.random.default_rng(0)
    truth = random.normal(size=(200, 1)) + random.normal(0, 0.3, (200, 120))
    hidden = random.random(truth.shape) < 0.1
    filled = impute_variables(Table.from_numpy(None, np.where(hidden, np.nan, truth)))
    assert np.std((filled - truth)[hidden]) < 0.7 * truth.std()


def test_variables_that_nothing_can_predict():
    table = table_of(a=[1, 2, None, 4], empty=[None] * 4, same=[5, None, 5, 5])
    filled = impute_variables(table)
    assert 1 <= filled[2, 0] <= 4
    assert np.isnan(filled[:, 1]).all()
    assert filled[1, 2] == 5


def test_responses_of_unsampled_rows():
    housing = Table("housing")
    hidden = np.arange(len(housing)) % 3 == 0
    y = impute_targets(proximity(changed(housing, y=np.where(hidden, np.nan, housing.Y)), n_trees=50))[:, 0]
    np.testing.assert_array_equal(y[~hidden], housing.Y[~hidden])
    assert np.std((y - housing.Y)[hidden]) < 0.55 * housing.Y.std()


def test_many_rows_get_scores_but_no_matrix():
    x = np.random.default_rng(0).random((30_000, 2))
    found = proximity(table_of("y", a=x[:, 0], b=x[:, 1], y=x.sum(axis=1)), n_trees=5)
    tracemalloc.start()
    scores = annotated(found, False, True)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(scores).all()
    assert peak < 50e6
    with pytest.raises(InputError, match=r"30,000 rows would take 7.2 GB. The limit .*is [\d,]+ rows"):
        distances(found)


def test_a_sample_of_peers_gives_nearly_the_same_scores(monkeypatch):
    x = np.random.default_rng(0).random((3000, 3))
    found = proximity(table_of("y", a=x[:, 0], b=x[:, 1], c=x[:, 2], y=np.where(x[:, 0] > x[:, 1], "p", "q")), None, 30)
    exact = outlier_scores(found)
    monkeypatch.setattr(module, "_MOST_MEETINGS", found.neighbours.meetings(found.neighbours).sum() / 12)
    sampled = outlier_scores(found)
    assert not np.array_equal(exact, sampled)
    assert spearmanr(exact, sampled)[0] > 0.95
    assert len(set(np.argsort(-exact)[:20]) & set(np.argsort(-sampled)[:20])) >= 18


def test_sparse_data_is_the_same():
    iris = Table("iris")
    sparse = changed(iris, sp.csr_matrix(iris.X))
    for use_target in (True, False):
        ours, theirs = (annotated(proximity(each, None, 10, use_target), False, True)[1] for each in (sparse, iris))
        np.testing.assert_allclose(ours, theirs)


def test_refusals_and_cancelling():
    iris = Table("iris")
    with pytest.raises(InputError, match="Random Forest"):
        proximity(iris, BoostedLearner(n_estimators=2)(iris))
    with pytest.raises(InputError, match="two rows"):
        proximity(iris[:1])
    with pytest.raises(InputError, match="no variables"):
        proximity(iris.transform(Domain([])))
    with pytest.raises(Cancelled):
        annotated(proximity(iris, n_trees=5), progress=cancel_after(1))
