from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orangecontrib.forests.engine import BoostedClassifier, ForestClassifier, ForestRegressor, InputError, masking
from orangecontrib.forests.engine.permutation import losses_on_data, losses_out_of_bag, shuffles
from orangecontrib.forests.engine.prediction import predict
from orangecontrib.forests.engine.quantiles import LeafSampler
from tests.engine import naive

GROUP_OF = np.array([0, 1, 1, 2, 3])


def forest(seed, n_classes, n_trees=5):
    x, y = naive.messy_data(seed, 120, n_classes)
    estimator = ForestClassifier if n_classes else ForestRegressor
    return estimator(n_trees, min_samples_leaf=3, categorical_features=[4], random_state=seed).fit(x, y), x, y


def losses(outputs, y):
    return outputs.argmax(axis=1) != y if outputs.shape[1] > 1 else (outputs[:, 0] - y) ** 2


def shuffled(x, group, donors):
    return np.where(group == GROUP_OF, x[donors], x)


@settings(max_examples=15)
@given(naive.seeds, st.sampled_from([0, 2, 4]))
def test_predictions_and_curves(seed, n_classes):
    model, x, y = forest(seed, n_classes)
    found, sums, votes = model.out_of_bag_, 0, 0
    for tree in range(5):
        out = model._rows[1].bags.draw(tree)[0] == 0
        sums, votes = sums + naive.tree_outputs(model.trees_, tree, x) * out[:, None], votes + out
        known = votes > 0
        wrong = losses(sums[known] / (1 if n_classes else votes[known, None]), y[known])
        assert found.errors[tree] == pytest.approx(wrong.mean())
        assert found.class_errors[tree] == pytest.approx([wrong[y[known] == k].mean() for k in range(n_classes)])
    np.testing.assert_array_equal(found.covered, known)
    np.testing.assert_allclose(found.predictions[known], sums[known] / votes[known, None])


@settings(max_examples=10)
@given(naive.seeds, st.sampled_from([0, 3]))
def test_shuffling_out_of_bag(seed, n_classes):
    model, x, y = forest(seed, n_classes, 2)
    bags = model._rows[1].bags
    for tree, rises in enumerate(losses_out_of_bag(*model._rows, GROUP_OF)):
        out = bags.draw(tree)[0] == 0
        donors = shuffles(out.sum(), 1, bags.seed + tree)[0]
        before, *after = (
            losses(naive.tree_outputs(model.trees_, tree, shuffled(x[out], group, donors)), y[out]).mean()
            for group in range(-1, 4)
        )
        np.testing.assert_allclose(rises, np.array(after) - before, atol=1e-9)


@settings(max_examples=10)
@given(naive.seeds, st.booleans())
def test_shuffling_on_data(seed, boosted):
    model, x, y = forest(seed, 0)
    if boosted:
        x, y = naive.messy_data(seed, 120, 3)
        model = BoostedClassifier(5, categorical_features=[4]).fit(x, y)
    donors = shuffles(120, 2, seed)
    expected = [
        [losses(predict(model.trees_, shuffled(x, group, order)), y).mean() for group in range(4)] for order in donors
    ]
    for cost in (0, np.inf):  # on bit masks, and by detours
        with patch.object(masking, "time_over_walking", return_value=cost):
            found = losses_on_data(model.trees_, model._rows[0], GROUP_OF, donors)
        np.testing.assert_allclose(found, np.array(expected) - losses(predict(model.trees_, x), y).mean(), atol=1e-9)


@given(naive.seeds, st.integers(0, 9))
def test_each_leaf_keeps_a_quantile_of_its_drawn_targets(seed, tree):
    random = np.random.default_rng(seed)
    y, found, counts = random.integers(20, size=60) * 1.0, np.arange(60, dtype=np.uint32) % 5, random.poisson(3, 60)
    kept = LeafSampler.of(y, np.arange(20.0)).samples(found, counts, 5, tree)
    share = (0.5 + tree * (5**0.5 - 1) / 2) % 1
    in_leaves = [np.sort(y[(found == leaf) & (counts > 0)]) for leaf in range(5)]
    assert kept.tolist() == [values[int(share * len(values))] for values in in_leaves]


def test_later_changes_to_the_data_do_not_reach_the_figures():
    (model, x, _), (twin, *_) = forest(0, 0), forest(0, 0)
    x[:] = 0
    assert model.oob_score_ == twin.oob_score_


@pytest.mark.parametrize("n_trees", [15, 20, 100])
def test_quantiles_cover_and_follow_the_noise(n_trees):
    random = np.random.default_rng(0)
    x = random.random((12_000, 3))
    y = 3 * x[:, 0] + random.normal(size=12_000) * (0.2 + 2 * x[:, 1])
    bounds = (
        ForestRegressor(n_trees).fit(x[:6000], y[:6000]).predict_quantiles(x[6000:], [0.005, 0.05, 0.5, 0.95, 0.995])
    )
    assert (np.diff(bounds, axis=1) >= 0).all()
    np.testing.assert_allclose((y[6000:, None] < bounds).mean(axis=0), [0.005, 0.05, 0.5, 0.95, 0.995], atol=0.02)
    assert np.corrcoef(bounds[:, 3] - bounds[:, 1], x[6000:, 1])[0, 1] > 0.5


def test_quantiles_need_rows_to_calibrate_on_and_sensible_levels():
    x, y = naive.messy_data(0)
    with pytest.raises(InputError, match="calibrated on rows"):
        ForestRegressor(bootstrap=False).fit(x, y).predict_quantiles(x, [0.5])
    with pytest.raises(InputError, match="between 0 and 1"):
        ForestRegressor().fit(x, y).predict_quantiles(x, [5, 95])
