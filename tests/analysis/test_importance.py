import pickle

import numpy as np
import pytest
from Orange.data import Table
from Orange.preprocess import Continuize, ProjectPCA
from Orange.regression import LinearRegressionLearner
from sklearn.inspection import permutation_importance
from sklearn.metrics import balanced_accuracy_score

from orangecontrib.forests.analysis.importance import SCALES, importance
from orangecontrib.forests.engine import ForestRegressor, InputError
from orangecontrib.forests.learners import BoostedLearner, ForestLearner
from tests.support import table_of


def planted(seed, n=1500):
    """y depends on a strongly, on kind less, and not on noise; twin all but copies a."""
    random = np.random.default_rng(seed)
    a, kind = random.normal(size=n), np.resize(list("pqrs"), n)
    y = 3 * a + 2 * np.isin(kind, ["p", "s"]) + random.normal(size=n) / 3
    return table_of("y", noise=random.normal(size=n), a=a, kind=kind, twin=a + random.normal(size=n) / 20, y=y)


TRAIN, TEST = planted(0), planted(1)


def test_permutation_agrees_with_scikit_learn():
    estimator = ForestRegressor(20, categorical_features=[2]).fit(TRAIN.X, TRAIN.Y)
    expected = permutation_importance(estimator, TEST.X.copy(), TEST.Y, n_repeats=20, random_state=0)
    found = importance(ForestLearner(20, preprocessors=[])(TRAIN), TEST, n_repeats=20)
    np.testing.assert_allclose(found.scores, expected.importances_mean, atol=0.02)
    np.testing.assert_allclose(found.errors, expected.importances_std / np.sqrt(19), rtol=0.6)


@pytest.mark.parametrize(
    "learner",
    [
        ForestLearner(30),
        BoostedLearner(30),
        ForestLearner(30, preprocessors=Continuize()),
        ForestLearner(30, preprocessors=[Continuize(), ProjectPCA(7)]),
        LinearRegressionLearner(),
    ],
)
def test_scores_are_by_the_users_variables_and_groups_move_together(learner):
    frame = importance(learner(TRAIN), TEST, correlation=0.9).frame()
    assert list(frame.index) == ["a", "twin", "kind", "noise"]
    assert frame.loc["a", "Group"] == "a + twin"
    assert frame["Importance"].tolist() == pytest.approx([1.7, 1.7, 0.2, 0], abs=0.3)


def test_a_forest_goes_out_of_bag_unless_given_new_rows():
    model = ForestLearner(30)(TRAIN)
    assert "out-of-bag" in importance(model).description
    assert "out-of-bag" in importance(model, planted(0)).description  # the same rows, read again
    assert "1,500 rows of the connected data" in importance(model, TEST).description
    assert abs(importance(model).frame().loc["noise", "Importance"]) < 0.01
    assert importance(BoostedLearner(5)(TRAIN)).saw_rows
    assert importance(ForestLearner(5, bootstrap=False)(TRAIN)).saw_rows


@pytest.mark.parametrize(
    "options", [{"max_samples_per_class": "smallest"}, {"class_weight": "balanced", "max_depth": 3}]
)
def test_a_model_that_balances_classes_is_judged_by_balanced_accuracy(options):
    def rare_species(seed):
        rain, noise, luck = np.random.default_rng(seed).random((3, 4000))
        return table_of(
            "y", rain=rain, noise=noise, y=["absent", *np.where((rain > 0.6) & (luck < 0.12), "present", "absent")[1:]]
        )

    model, test = ForestLearner(**options)(rare_species(0)), rare_species(1)
    assert importance(model).scores[0] > 0.15 > 0.02 > abs(importance(model).scores[1])
    expected = balanced_accuracy_score(test.Y, model(test)) - 0.5
    assert importance(model, test, n_repeats=20).scores[0] == pytest.approx(expected, abs=0.03)


def test_scales():
    found = importance(ForestLearner(10)(TRAIN), method="impurity")
    assert found.frame(SCALES[1])["Importance"].sum() == pytest.approx(100)
    assert found.frame(SCALES[2])["Importance"].max() == pytest.approx(100)
    assert found.scores.sum() == pytest.approx(TRAIN.Y.var(), rel=0.1)


def test_what_cannot_be_measured_says_why():
    saved = pickle.loads(pickle.dumps(BoostedLearner(3)(TRAIN)))
    with pytest.raises(InputError, match="Connect data"):
        importance(saved)
    with pytest.raises(InputError, match="Impurity importance does not apply"):
        importance(saved, method="impurity")
    with pytest.raises(InputError, match="no 'y' to compare"):
        importance(saved, Table("iris"))


def test_splits_are_counted_by_variable():
    table = table_of("y", a=[0, 1] * 20, kind=["p", "p", "q", "q"] * 10, idle=[1] * 40, y=[0, 10, 1, 11] * 10)
    model = ForestLearner(3, max_features="all", bootstrap=False)(table)
    assert importance(model, method="splits").frame()["Importance"].to_dict() == {"kind": 6, "a": 3, "idle": 0}


def test_the_three_measures_of_boosting_come_together():
    model = BoostedLearner(5)(Table("heart_disease"))
    frame = importance(model, method="gain").frame()
    for name in ("gain", "weight", "cover"):
        alone = importance(model, method=name).frame()["Importance"]
        assert frame[name.capitalize()].to_dict() == alone.to_dict()
