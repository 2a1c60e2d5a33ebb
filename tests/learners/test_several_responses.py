import numpy as np
import pytest
from Orange.data import ContinuousVariable, DiscreteVariable, Domain, Table
from sklearn.tree import DecisionTreeRegressor

from orangecontrib.forests.analysis.importance import importance
from orangecontrib.forests.analysis.predictions import predict_table
from orangecontrib.forests.analysis.validation import validate
from orangecontrib.forests.engine import InputError
from orangecontrib.forests.learners import BoostedLearner, ForestLearner, load_model

X = np.random.default_rng(0).random((600, 4)).astype(np.float32).astype(float)
TARGETS = {
    ContinuousVariable("tiny"): 1e-6 * X[:, 0],
    ContinuousVariable("huge"): 1e6 * X[:, 1],
    DiscreteVariable("oak", ["absent", "present"]): X[:, 2] > 0.5,
    DiscreteVariable("soil", ["clay", "loam", "sand"]): X[:, 0] * 3 // 1,
}


def table_with(*names):
    chosen = {target: values for target, values in TARGETS.items() if target.name in names}
    return Table.from_numpy(
        Domain([*map(ContinuousVariable, "abcd")], list(chosen)), X, np.column_stack([*chosen.values()]) * 1.0
    )


def test_one_tree_is_cart_on_standardised_targets():
    table = table_with("tiny", "huge")
    model = ForestLearner(1, bootstrap=False, max_features="all", min_samples_leaf=10)(table)
    scale = table.Y.std(axis=0)
    np.testing.assert_allclose(
        model(table), DecisionTreeRegressor(min_samples_leaf=10).fit(X, table.Y / scale).predict(X) * scale
    )


def test_several_categorical_targets_follow_oranges_contract():
    table = table_with("oak", "soil")
    values, probabilities = ForestLearner()(table[:400])(table[400:], 2)
    assert (values == table.Y[400:]).mean() > 0.97
    assert probabilities.shape == (200, 2, 3)
    np.testing.assert_allclose(probabilities.sum(axis=2), 1)


def test_mixed_targets_go_through_every_step(tmp_path):
    table = table_with("tiny", "huge", "oak")
    found = validate(table, ForestLearner(max_features=2))
    assert found.diagnostics.loc[["R²: tiny", "R²: huge", "Accuracy: oak"], "Validation"].min() > 0.85
    found.model.save(tmp_path / "several.forest")
    model = load_model(tmp_path / "several.forest")
    np.testing.assert_array_equal(model(table), found.model(table))
    expected = found.diagnostics.loc[["R²: tiny", "R²: huge", "Accuracy: oak"], "Out of bag"]
    np.testing.assert_allclose(model.figure("oob_scores"), expected)
    assert model.figure("oob_errors")[-1] < 0.15
    for data in (None, table[:200]):
        scores = importance(model, data).scores
        assert scores[:3].min() > 0.3 > 0.02 > abs(scores[3])
    predicted = predict_table(model, table).table
    assert (predicted.get_column("prediction_oak") == table.Y[:, 2]).mean() > 0.97
    assert np.corrcoef(predicted.get_column("prediction_tiny").astype(float), X[:, 0])[0, 1] > 0.95


def test_categories_split_natively_for_several_targets():
    codes = np.arange(600) % 8
    domain = Domain([DiscreteVariable("k", list("abcdefgh"))], [ContinuousVariable("u"), ContinuousVariable("v")])
    table = Table.from_numpy(domain, codes[:, None] * 1.0, np.column_stack([codes % 2, codes // 2]) * 1.0)
    np.testing.assert_allclose(ForestLearner(5, preprocessors=[])(table)(table), table.Y, atol=1e-9)


def test_boosting_and_intervals_take_one_target():
    with pytest.raises(InputError, match="Boosting takes one target"):
        BoostedLearner()(table_with("tiny", "huge"))
    with pytest.raises(InputError, match="one target"):
        ForestLearner(5)(table_with("tiny", "huge")).quantiles(X, [0.5])
