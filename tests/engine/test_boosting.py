import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss

from orangecontrib.forests.engine import BoostedClassifier, BoostedRegressor, InputError
from orangecontrib.forests.engine.integrity import check_trees
from tests.engine import naive

VARIANTS = [
    {},
    {"max_depth": 10, "min_child_weight": 0.0, "reg_lambda": 5.0},
    {"learning_rate": 0.05, "subsample": 0.7, "colsample_bytree": 0.6, "max_bin": 16},
    {"max_bin": 0, "gamma": 3.0},
]


def reference(x, y, n_classes, n_rounds, options, types=None, weights=None):
    parameters = {"seed": 0, "objective": ["reg:squarederror", None, "binary:logistic", "multi:softprob"][n_classes]}
    parameters |= {"num_class": 3} if n_classes == 3 else {}
    parameters |= options if options.get("max_bin") != 0 else {"tree_method": "exact", "gamma": options["gamma"]}
    rows = xgboost.DMatrix(x, y, weight=weights, feature_types=types, enable_categorical=True)
    return xgboost.train(parameters, rows, n_rounds)


@settings(max_examples=30)
@given(naive.seeds, st.sampled_from([0, 2, 3]), st.sampled_from(VARIANTS), st.booleans(), st.booleans())
def test_results_equal_xgboosts(seed, n_classes, options, categorical, weighted):
    x, y = naive.messy_data(seed, 400, n_classes)
    categorical = categorical and options.get("max_bin") != 0
    weights = np.random.default_rng(seed).uniform(0.5, 2, 400) if weighted else None
    estimator = BoostedClassifier if n_classes else BoostedRegressor
    ours = estimator(6, categorical_features=[4] * categorical, **options).fit(x, y, weights)
    theirs = reference(x, y, n_classes, 6, options, [*"qqqq", "c" if categorical else "q"], weights)
    check_trees(ours.trees_)
    # Training values sit exactly on thresholds, and their neighbours round onto them in float32.
    new = np.vstack([naive.messy_data(seed + 1, 1000)[0], x, x * [*[1 - 1e-9] * 4, 1], x * [*[1 - 6e-8] * 4, 1]])
    predicted = ours.predict(new) if not n_classes else ours.predict_proba(new)[:, 1 if n_classes == 2 else slice(None)]
    np.testing.assert_allclose(predicted, theirs.inplace_predict(new), atol=2e-5, rtol=1e-5)
    for name, kind in [("gain", "total_gain"), ("weight", "weight"), ("cover", "total_cover")]:
        scores = theirs.get_score(importance_type=kind)
        np.testing.assert_allclose(ours.importances_[name], [scores.get(f"f{i}", 0) for i in range(5)], rtol=1e-4)


def test_the_training_loss_by_number_of_trees():
    x, y = naive.messy_data(0, 300, 3)
    curve = BoostedClassifier(5).fit(x, y).training_loss_
    assert curve == pytest.approx([log_loss(y, BoostedClassifier(n).fit(x, y).predict_proba(x)) for n in range(1, 6)])


def test_early_stopping_keeps_the_best_round_and_whole_groups():
    x, y = naive.messy_data(0, 600)
    groups = np.arange(600) // 5
    model = BoostedRegressor(500, early_stopping_rounds=5).fit(x, y, groups=groups)
    curve, held = model.history_["held_out_loss"], model._rows[1].held_out
    assert len(model.trees_) == curve.argmin() + 1 == len(curve) - 5
    assert curve.min() == pytest.approx(np.sqrt(np.mean((model.predict(x[held]) - y[held]) ** 2)), rel=1e-5)
    assert held.sum() == 60
    assert not set(groups[held]) & set(groups[~held])


def test_balancing_equals_weights():
    x, y = naive.messy_data(0, 300, 5)
    y = y == 0
    balanced = BoostedClassifier(5, class_weight="balanced").fit(x, y)
    weighted = BoostedClassifier(5).fit(x, y, np.where(y, 2.5, 0.625))
    np.testing.assert_allclose(balanced.predict_proba(x), weighted.predict_proba(x))


def test_tiny_weights_still_learn():
    x, y = naive.messy_data(0, 300)
    assert BoostedRegressor(20).fit(x, y, np.full(300, 1e-6)).score(x, y) > 0.9


def test_exact_search_cannot_split_categories():
    with pytest.raises(InputError, match="Exact search"):
        BoostedRegressor(max_bin=0, categorical_features=[4]).fit(*naive.messy_data(0))
