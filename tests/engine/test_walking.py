import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from orangecontrib.forests.engine import BoostedClassifier, ForestClassifier, ForestRegressor, shallow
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


@settings(max_examples=15)
@given(naive.seeds, st.integers(1, 8), st.booleans())
def test_bit_masks_agree_with_the_deep_walk(seed, depth, boosted):
    x, y = naive.messy_data(seed, 500, 3 * boosted)
    estimator = BoostedClassifier if boosted else ForestRegressor
    trees = estimator(4, max_depth=depth, categorical_features=[4]).fit(x, y).trees_
    new = naive.messy_data(seed + 1, 5000)[0]
    assert shallow.suits(trees)
    np.testing.assert_allclose(
        predict(trees, new), np.vstack([predict(trees, part) for part in np.split(new, 10)]), atol=1e-12
    )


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
