from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from Orange.data import Table
from sklearn.tree import DecisionTreeRegressor

from orangecontrib.forests.engine import ForestClassifier, ForestRegressor
from orangecontrib.forests.learners import ForestLearner
from tests.engine import naive

CART = {"n_estimators": 1, "bootstrap": False, "max_features": "all"}


def right_side(model, x):
    leaves = model.apply(x)[:, 0]
    return leaves == leaves.max()


@given(
    naive.seeds,
    st.sampled_from([("variance", 0), ("gini", 2), ("gini", 5), ("entropy", 2), ("entropy", 4)]),
    st.sampled_from([1, 25]),
)
def test_the_root_split_is_the_best_of_all(seed, kind, min_leaf):
    criterion, n_classes = kind
    x, y = naive.messy_data(seed, 120, n_classes)
    x, weights = x[:, :4], np.random.default_rng(seed).uniform(0.5, 2, len(y))
    options = CART | {"max_depth": 1, "min_samples_leaf": min_leaf}
    model = (ForestClassifier(criterion=criterion, **options) if n_classes else ForestRegressor(**options)).fit(
        x, y, weights
    )
    best = naive.best_gain(x, y, weights, criterion, min_leaf)
    assert naive.gain(y, weights, right_side(model, x), criterion) == pytest.approx(best)
    assert model.importances_["impurity"].sum() == pytest.approx(best / weights.sum())


@given(naive.seeds, st.sampled_from([0, 2, 3]), st.sampled_from([3, 12, 60]))
def test_64_bins_are_exact_on_few_values(seed, n_classes, n_values):
    random = np.random.default_rng(seed)
    x = random.integers(n_values, size=(700, 1)).astype(float)
    y = random.integers(n_classes, size=700) if n_classes else random.normal(size=700)
    estimator = ForestClassifier if n_classes else ForestRegressor
    model = estimator(1, max_depth=1, min_samples_leaf=1, random_state=seed).fit(x, y)
    counts = model._rows[1].bags.draw(0)[0]
    x, y, weights, criterion = (
        x[counts > 0],
        y[counts > 0],
        counts[counts > 0] * 1.0,
        "gini" if n_classes else "variance",
    )
    assert naive.gain(y, weights, right_side(model, x), criterion) == pytest.approx(
        naive.best_gain(x, y, weights, criterion)
    )


@given(naive.seeds, st.booleans())
def test_a_category_split_is_the_best_subset(seed, classifies):
    random = np.random.default_rng(seed)
    codes = random.integers(6, size=150)
    y = random.normal(size=6)[codes] + random.normal(size=150)
    y, criterion, weights = (
        (y > np.median(y)) * 1 if classifies else y,
        "gini" if classifies else "variance",
        np.ones(150),
    )
    x = np.where(codes == 0, np.nan, codes * 10.0)[:, None]
    model = (ForestClassifier if classifies else ForestRegressor)(
        **CART, max_depth=1, min_samples_leaf=1, categorical_features=[0]
    )
    subsets = [np.array(bits)[codes] for bits in product([False, True], repeat=6)]
    best = max(naive.gain(y, weights, right, criterion) for right in subsets if 0 < right.sum() < 150)
    assert naive.gain(y, weights, right_side(model.fit(x, y), x), criterion) == pytest.approx(best)


@given(naive.seeds)
def test_one_tree_on_everything_is_cart(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(400, 3)).astype(np.float32)
    y = x[:, 0] * x[:, 1] + random.normal(size=400)
    ours = ForestRegressor(**CART, min_samples_leaf=8).fit(x, y)
    np.testing.assert_allclose(
        ours.predict(x), DecisionTreeRegressor(min_samples_leaf=8).fit(x, y).predict(x), atol=1e-9
    )


@given(
    naive.seeds, st.sampled_from([("variance", 0), ("gini", 2), ("gini", 4), ("entropy", 3)]), st.sampled_from([1, 12])
)
def test_one_hot_columns_split_best_through_their_flags(seed, kind, min_leaf):
    (criterion, n_classes), random = kind, np.random.default_rng(seed)
    x = np.searchsorted([0.7, 0.9], random.random((90, 45)) ** random.uniform(0.1, 1, 45)) / 2
    y, weights = (
        random.integers(n_classes, size=90) if n_classes else random.normal(size=90),
        random.uniform(0.5, 2, 90),
    )
    options = CART | {"max_depth": 1, "min_samples_leaf": min_leaf}
    model = (ForestClassifier(criterion=criterion, **options) if n_classes else ForestRegressor(**options)).fit(
        x, y, weights
    )
    assert naive.gain(y, weights, right_side(model, x), criterion) == pytest.approx(
        naive.best_gain(x, y, weights, criterion, min_leaf)
    )
    assert ForestClassifier(**CART).fit(x, y > 0).score(x, y > 0) == 1


def test_the_threshold_is_midway():
    model = ForestClassifier(**CART).fit([[0], [1], [11], [12]], [0, 0, 1, 1])
    assert model.predict([[5.999], [6], [6.001]]).tolist() == [0, 0, 1]


def test_xor_is_learned_although_no_first_split_gains():
    x = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 5, float)
    y = x[:, 0] != x[:, 1]
    for categorical in (None, [0, 1]):
        assert ForestClassifier(**CART, categorical_features=categorical).fit(x, y).score(x, y) == 1


def test_being_missing_can_be_the_signal():
    x = np.random.default_rng(0).normal(size=(200, 1))
    x[::2] = np.nan
    model = ForestClassifier(10).fit(x, np.isnan(x[:, 0]))
    assert model.predict([[np.nan], [-1e300], [0], [1e300]]).tolist() == [True, False, False, False]


def test_a_value_never_missing_in_training_follows_most_rows():
    for y in ([0, 1, 1, 1], [0, 0, 0, 1]):
        assert ForestClassifier(**CART).fit([[0], [1], [2], [3]], y).predict([[np.nan]])[0] == np.median(y)


def test_thousands_of_random_levels_do_not_hurt():
    random = np.random.default_rng(0)
    x = np.column_stack([random.normal(size=(8000, 3)), random.integers(2000, size=8000)])
    y = x[:, 0] + x[:, 1] + random.normal(size=8000)
    with_ids = ForestRegressor(30, categorical_features=[3]).fit(x[:6000], y[:6000])
    without = ForestRegressor(30).fit(x[:6000, :3], y[:6000])
    assert with_ids.score(x[6000:], y[6000:]) > without.score(x[6000:, :3], y[6000:]) - 0.01
    assert with_ids.feature_importances_[3] < 0.02


def test_thousands_of_meaningful_levels_are_learned():
    random = np.random.default_rng(0)
    codes = random.integers(3000, size=40_000)
    y = random.normal(size=3000)[codes] + random.normal(scale=0.3, size=40_000)
    model = ForestRegressor(10, categorical_features=[0]).fit(codes[:30_000, None], y[:30_000])
    assert model.score(codes[30_000:, None], y[30_000:]) > 0.85
    assert model.predict([[-5], [2.5], [1e12]]).tolist() == model.predict([[np.nan]]).tolist() * 3


def sparse_data(seed, n_rows, n_classes):
    """Columns of every density, with negative and missing entries, and more flags than one word holds."""
    random = np.random.default_rng(seed)
    shares = np.concatenate([np.geomspace(0.002, 0.5, 12), np.full(70, 0.1)])
    x = random.integers(-3, 9, (n_rows, len(shares))) * (random.random((n_rows, len(shares))) < shares) * 1.0
    x[:, 12:] = x[:, 12:] > 0
    y = x[:, :20] @ random.normal(size=20) + random.normal(size=n_rows)
    x[:, 3:6][random.random((n_rows, 3)) < 0.01] = np.nan
    return x, np.argsort(np.argsort(y)) * n_classes // n_rows if n_classes else y


@settings(max_examples=8)
@given(naive.seeds, st.sampled_from([("variance", 0), ("gini", 2), ("gini", 7), ("entropy", 3)]), st.booleans())
def test_every_node_has_the_best_split(seed, kind, is_sparse):
    criterion, n_classes = kind
    x, y = sparse_data(seed, 200, n_classes) if is_sparse else naive.messy_data(seed, 200, n_classes)
    weights, options = np.random.default_rng(seed).uniform(0.5, 2, len(y)), CART | {"min_samples_leaf": 3}
    model = ForestClassifier(criterion=criterion, **options) if n_classes else ForestRegressor(**options)
    model.fit(sp.csr_matrix(x) if is_sparse else x, y, weights)
    for rows, right in naive.splits(model.trees_, 0, x):
        best = naive.best_gain(x[rows], y[rows], weights[rows], criterion, 3)
        assert naive.gain(y[rows], weights[rows], right, criterion) == pytest.approx(best, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("as_matrix", [np.array, sp.csc_matrix])
@pytest.mark.parametrize("n_responses", [1, 2, 3])
def test_a_large_tree_is_cart_in_binned_nodes_and_in_copied_subtrees(as_matrix, n_responses):
    random = np.random.default_rng(n_responses)
    x = (random.integers(1, 3000, (60_000, 4)) * (random.random((60_000, 4)) < [1, 1, 0.3, 0.03])).astype(np.float32)
    y = np.sin(x @ random.normal(size=(4, n_responses)) / 1000) + random.normal(size=(60_000, n_responses))
    y /= y.std(axis=0)
    ours = ForestLearner(**CART, min_samples_leaf=100)(Table.from_numpy(None, as_matrix(x), y))
    theirs = DecisionTreeRegressor(min_samples_leaf=100).fit(x, y)
    np.testing.assert_allclose(ours.outputs(x.astype(float)).squeeze(), theirs.predict(x), atol=1e-9)


@pytest.mark.parametrize("n_classes", [0, 2, 30])
@pytest.mark.parametrize(("n_rows", "as_matrix"), [(100_000, np.array), (3000, np.array), (3000, sp.csr_matrix)])
def test_a_random_trees_leaves_describe_the_rows_that_reach_them(n_classes, n_rows, as_matrix):
    x, y = sparse_data(n_classes, n_rows, n_classes)
    x = np.column_stack([x, naive.messy_data(0, n_rows)[0]])
    estimator = ForestClassifier if n_classes else ForestRegressor
    model = estimator(1, min_samples_leaf=4, categorical_features=[x.shape[1] - 1]).fit(as_matrix(x), y)
    counts, leaves = model._rows[1].bags.draw(0)[0], model.apply(x)[:, 0]
    targets = np.eye(n_classes)[y] if n_classes else y[:, None]
    sums = np.array([np.bincount(leaves, counts * column) for column in targets.T]).T
    outputs = model.predict_proba(x) if n_classes else model.predict(x)[:, None]
    np.testing.assert_allclose(outputs, sums[leaves] / np.bincount(leaves, counts)[leaves, None], atol=1e-6)
    assert np.bincount(leaves, counts > 0)[leaves].min() >= 4
