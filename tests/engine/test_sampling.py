import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import recall_score

from orangecontrib.forests.engine import ForestClassifier, ForestRegressor
from orangecontrib.forests.engine.holdout import hold_out
from tests.engine import naive

X = np.random.default_rng(0).normal(size=(300, 3))
RARE = np.array([0] * 240 + [1] * 59 + [2])


def samples(model):
    return np.array([model._rows[1].bags.draw(tree)[0] for tree in range(model.n_estimators)])


@settings(max_examples=15)
@given(naive.seeds, st.sampled_from([0, 3]))
def test_one_seed_gives_one_model_on_any_number_of_threads(seed, n_classes):
    x, y = naive.messy_data(seed, 400, n_classes)
    estimator = ForestClassifier if n_classes else ForestRegressor
    one, two, other = (
        estimator(9, random_state=state, n_jobs=n_jobs, categorical_features=[4]).fit(x, y)
        for state, n_jobs in [(seed, 1), (seed, 2), (seed // 2 + 7, 2)]
    )
    for name in ("nodes", "leaves", "sets"):
        assert getattr(one.trees_, name).tobytes() == getattr(two.trees_, name).tobytes()
    assert one.feature_importances_.tolist() == two.feature_importances_.tolist()
    assert one.trees_.leaves.tobytes() != other.trees_.leaves.tobytes()


def test_no_seed_gives_another_model_each_time():
    first, second = (ForestRegressor(3, random_state=None).fit(X, X[:, 0]).predict(X) for _ in range(2))
    assert (first != second).any()


@pytest.mark.parametrize("bootstrap", [True, False])
def test_the_share_of_rows(bootstrap):
    model = ForestClassifier(20, max_samples=0.5, bootstrap=bootstrap).fit(X, RARE)
    drawn = samples(model)
    assert set(drawn.sum(axis=1)) == {150}
    assert (drawn.max() > 1) == bootstrap
    assert model.history_["rows_used"].tolist() == (drawn > 0).sum(axis=1).tolist()
    assert model.history_["rows_left_out"].tolist() == (drawn == 0).sum(axis=1).tolist()


def test_every_class_in_every_tree():
    assert not samples(ForestClassifier(30, max_samples=0.2).fit(X, RARE))[:, -1].all()
    assert samples(ForestClassifier(30, max_samples=0.2, every_class=True).fit(X, RARE))[:, -1].all()


@pytest.mark.parametrize(("cap", "most"), [(20, 20), ("smallest", 1)])
def test_the_cap_on_rows_per_class(cap, most):
    drawn = samples(ForestClassifier(10, max_samples_per_class=cap).fit(X, RARE))
    assert set(drawn[:, RARE == 0].sum(axis=1)) == set(drawn[:, RARE == 1].sum(axis=1)) == {most}


def test_groups_are_in_or_out_of_bag_as_a_whole():
    groups = np.arange(300) // 10
    x, y = np.repeat(X[:30], 10, axis=0), np.repeat(np.random.default_rng(1).integers(2, size=30), 10)
    grouped = ForestClassifier().fit(x, y, groups=[f"plot {group}" for group in groups])
    assert (np.ptp(samples(grouped).reshape(100, 30, 10), axis=2) == 0).all()
    assert grouped.oob_score_ < 0.75 < 0.95 < ForestClassifier().fit(x, y).oob_score_


@pytest.mark.parametrize("weight", [0, 1e-6])
def test_rows_of_no_weight_have_no_say(weight):
    y, flipped = X[:, 0] > 0, np.arange(300) % 2 == 0
    model = ForestClassifier().fit(X, y ^ flipped, np.where(flipped, weight, 1))
    assert model.score(X, y) > 0.97


def test_balancing_finds_more_of_the_rare_class():
    random = np.random.default_rng(0)
    y = random.random(8000) < 0.08
    x = random.normal(size=(8000, 4)) + 0.6 * y[:, None]
    plain, balanced = (ForestClassifier(class_weight=weight).fit(x[:4000], y[:4000]) for weight in (None, "balanced"))
    assert recall_score(y[4000:], balanced.predict(x[4000:])) > recall_score(y[4000:], plain.predict(x[4000:])) + 0.03
    assert balanced.out_of_bag_.covered.all()


@given(naive.seeds, st.floats(0.05, 0.5))
def test_holding_out_is_stratified(seed, share):
    held = hold_out(RARE * 1.0, True, None, share, seed)
    assert abs(held[RARE == 0].sum() - 240 * share) <= 1.5
    assert abs(held[RARE == 1].sum() - 59 * share) <= 1.5
    assert not held[RARE == 2].any()


@given(naive.seeds)
def test_holding_out_keeps_groups_whole_and_validates_every_class(seed):
    groups, y = np.arange(120) // 10, np.arange(120) // 30 * 1.0
    held = hold_out(y, True, groups, 0.1, seed)
    assert not set(groups[held]) & set(groups[~held])
    assert set(y[held]) == set(y[~held]) == {0, 1, 2, 3}
