from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from orangecontrib.forests.engine import BoostedClassifier, BoostedRegressor, ForestClassifier, ForestRegressor, masking
from orangecontrib.forests.engine.coding import Codebook
from orangecontrib.forests.engine.integrity import check_trees
from orangecontrib.forests.engine.prediction import predict, staged_predictions
from tests.engine import naive


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, unique=True),
    st.lists(st.floats(allow_infinity=False), min_size=1),
)
def test_codes_count_the_edges_at_or_below(edges, values):
    edges, values = np.sort(edges), np.array(values + edges)
    codes = Codebook.of([edges, edges], np.array([False, True])).encode(np.column_stack([values, values]))
    assert codes[0].tolist() == [(edges <= value).sum() for value in values]
    assert codes[1].tolist() == [(edges <= value).sum() * (value in edges) for value in values]


@settings(max_examples=15)
@given(naive.seeds, st.sampled_from([0, 2, 6]), st.sampled_from([1, 4]))
def test_deep_trees_agree_with_a_naive_walk(seed, n_classes, min_leaf):
    x, y = naive.messy_data(seed, 300, n_classes)
    estimator = ForestClassifier if n_classes else ForestRegressor
    trees = estimator(3, min_samples_leaf=min_leaf, categorical_features=[4]).fit(x, y).trees_
    check_trees(trees)
    new = naive.messy_data(seed + 1, 300)[0] * [1, 1, 1, 1, 1.5]  # with unseen categories
    expected = np.mean([naive.tree_outputs(trees, number, new) for number in range(3)], axis=0)
    np.testing.assert_allclose(predict(trees, new), expected, atol=1e-12)
    np.testing.assert_allclose(predict(trees, new[:1]), expected[:1], atol=1e-12)


@given(
    naive.seeds,
    st.sampled_from([1, 2, 5, 9, None]),
    st.sampled_from([0, 2, 7]),
    st.sampled_from([1, 1, 4]),
    st.booleans(),
    st.sampled_from([1, 2048, 5000]),
)
def test_bit_masks_give_the_very_sums_that_walking_does(seed, depth, n_classes, min_leaf, boosted, n_rows):
    x, y = naive.messy_data(seed, 600, n_classes)
    x[:2], y[:2] = x[2], [0, 1]  # a leaf that no split can make pure
    if boosted:
        model = (BoostedClassifier if n_classes else BoostedRegressor)(4, max_depth=depth or 6)
    else:
        model = (ForestClassifier if n_classes else ForestRegressor)(9, max_depth=depth, min_samples_leaf=min_leaf)
    trees = model.set_params(categorical_features=[4]).fit(x, y).trees_
    new = np.vstack([x, naive.messy_data(seed + 1, 5000)[0] * [1, 1, 1, 1, 1.5]])[:n_rows]
    found = []
    for is_masked in (True, False):
        with patch.object(masking, "suits", return_value=is_masked):
            found.append(predict(trees, new))
    np.testing.assert_array_equal(*found)


def test_masks_are_for_many_rows_and_small_trees():
    x = np.random.default_rng(0).random((30_000, 2))
    small, large = (ForestRegressor(2, max_depth=d, min_samples_leaf=1).fit(x, x[:, 0]).trees_ for d in (6, None))
    assert [masking.suits(*case) for case in [(small, 10_000), (small, 10), (large, 10_000)]] == [True, False, False]


def test_a_tree_that_is_one_leaf():
    model = ForestRegressor(3, bootstrap=False).fit([[1.0]] * 4, [1, 2, 3, 6])
    assert model.predict(np.zeros((3000, 1))).tolist() == [3] * 3000
    assert model.predict([[0.0]]).tolist() == [3]


def test_past_65536_distinct_values():
    x = np.arange(70_000.0)[:, None]
    model = ForestRegressor(1, bootstrap=False, min_samples_leaf=1).fit(x, x[:, 0])
    assert model.trees_.codebook.code_type is np.uint32
    np.testing.assert_array_equal(model.predict(x), x[:, 0])


def test_more_than_65536_variables_in_a_sparse_matrix():
    x = sp.random_array((60, 70_000), density=0.0005, rng=0, format="lil")
    x[::2, 69_999] = 1
    model = ForestClassifier(2, max_features="all").fit(x.tocsr(), np.arange(60) % 2)
    assert model.feature_importances_.argmax() == 69_999
    assert model.score(x.tocsc(), np.arange(60) % 2) == 1


@pytest.mark.parametrize("estimator", [ForestClassifier, BoostedClassifier])
def test_stages_equal_smaller_models(estimator):
    x, y = naive.messy_data(0, 300, 2)
    for size, staged in zip([7, 3], staged_predictions(estimator(7).fit(x, y).trees_, x, [7, 3]), strict=True):
        np.testing.assert_allclose(staged, estimator(size).fit(x, y).predict_proba(x), atol=1e-12)
