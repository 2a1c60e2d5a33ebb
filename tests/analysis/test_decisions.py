"""Which class is predicted, wherever that is not simply the likeliest."""

import numpy as np
import pytest
from Orange.classification import LogisticRegressionLearner, NaiveBayesLearner, ThresholdLearner
from Orange.data import Table
from Orange.evaluation import TestOnTestData as OnTestData
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from orangecontrib.forests.analysis.confusion import Confusion, confusion_of
from orangecontrib.forests.analysis.predictions import predict_table
from orangecontrib.forests.analysis.results import from_results
from orangecontrib.forests.analysis.search_space import GRID
from orangecontrib.forests.analysis.splits import Scheme
from orangecontrib.forests.analysis.thresholds import held_out_threshold
from orangecontrib.forests.analysis.tuning import tune
from orangecontrib.forests.analysis.validation import validate
from orangecontrib.forests.engine import InputError
from orangecontrib.forests.learners import BoostedLearner, ForestLearner, load_model
from tests.support import table_of

HEART = Table("heart_disease")


def rare_species(seed):
    random = np.random.default_rng(seed)
    x = random.random(2000)
    return table_of("seen", x=x, seen=np.where(random.random(2000) < 0.3 * x**4, "presence", "background"))


def test_a_threshold_decides_and_the_probability_is_the_predicted_class():
    model = ForestLearner(20)(HEART)
    chances, table = model(HEART, 1)[:, 1], predict_table(model, HEART, threshold=0.2).table
    np.testing.assert_array_equal(table.get_column("prediction"), chances >= 0.2)
    np.testing.assert_allclose(table.get_column("probability"), np.where(chances >= 0.2, chances, 1 - chances))
    with pytest.raises(InputError, match="two classes"):
        predict_table(ForestLearner(3)(Table("iris")), Table("iris"), threshold=0.2)


def test_rows_get_the_threshold_for_presence_that_a_map_gets():
    random = np.random.default_rng(0)
    x = random.random(600)
    table = table_of("seen", x=x, seen=np.where(random.random(600) < 0.3 * x**2, "presence", "background"))
    model = ForestLearner(50, min_samples_leaf=30)(table)
    found, chances = predict_table(model, table), model(table, 1)[:, table.domain.class_var.to_val("presence")]
    labels = np.array(table.domain.class_var.values)[found.table.get_column("prediction").astype(int)]
    np.testing.assert_array_equal(labels == "presence", chances >= held_out_threshold(model).value)
    assert chances.max() < 0.5 and "presence" in labels
    assert "likelier class" in predict_table(NaiveBayesLearner()(table), table).warnings[0]


@pytest.mark.parametrize("learner", [ForestLearner(50, min_samples_leaf=30), BoostedLearner(10, max_depth=2)])
def test_validation_scores_presence_as_a_map_decides_it(learner):
    table = rare_species(0)
    found = validate(table, learner, Scheme(share=0.5))
    rows = found.results.row_indices
    mapped = predict_table(found.model, table[rows]).table.get_column("prediction")
    np.testing.assert_array_equal(found.results.predicted[0], mapped)
    tss = found.diagnostics.loc["TSS", "Validation"]
    assert tss == pytest.approx(balanced_accuracy_score(table.Y[rows], mapped, adjusted=True))
    assert tss > 0.4  # it is 0.53 at best, and 0 for the likelier class
    assert not found.warnings
    assert "likelier class" in validate(table, NaiveBayesLearner()).warnings[0]


@pytest.mark.parametrize("learner", [ForestLearner(50, min_samples_leaf=30), BoostedLearner(10, max_depth=2)])
def test_a_confusion_matrix_scores_presence_as_a_map_decides_it(learner):
    training, test = rare_species(1), rare_species(2)
    model = learner(training)
    mapped = predict_table(model, test).table.get_column("prediction")
    confusion = confusion_of(model, test)
    np.testing.assert_array_equal(confusion.counts, confusion_matrix(test.Y, mapped))
    assert confusion.overall["TSS"][0] > 0.4
    assert "from a probability of" in confusion.description
    assert "likelier class" in confusion_of(NaiveBayesLearner()(training), test).description


def test_a_saved_forest_shows_the_matrix_of_presence_that_it_had_out_of_bag(tmp_path):
    table = rare_species(1)
    model = ForestLearner(50, min_samples_leaf=30)(table)
    presence = table.domain.class_var.to_val("presence")
    is_present = model.out_of_bag().predictions[:, presence] >= held_out_threshold(model).value
    expected = confusion_matrix(table.Y, np.where(is_present, presence, 1 - presence))
    model.save(tmp_path / "seen.forest")
    for each in (model, load_model(tmp_path / "seen.forest")):
        np.testing.assert_array_equal(confusion_of(each).counts, expected)


def test_a_threshold_from_the_confusion_matrix_gives_the_same_classes_in_predict():
    model = ForestLearner(4)(HEART)  # many probabilities are a half exactly
    predicted = predict_table(model, HEART, threshold=0.5).table.get_column("prediction")
    assert (model(HEART, 1)[:, 1] == 0.5).any()
    np.testing.assert_array_equal(confusion_of(model, HEART).at_threshold(1, 0.5).scored.predicted, predicted)


def test_presence_is_tuned_for_auc():
    tuned = tune(rare_species(1), ForestLearner(20), {"min_samples_leaf": (1, 101, 100)}, GRID)
    assert (tuned.objective, tuned.best) == ("AUC", {"min_samples_leaf": 101})


def test_the_threshold_of_boosting_is_on_the_scale_of_its_weighted_probabilities():
    random = np.random.default_rng(0)
    x = random.random(2000)
    present = random.random(2000) < 0.2 * x**2
    table = table_of("seen", x=x, seen=np.where(present, "presence", "background"))
    with table.unlocked_reference():
        table.W = np.where(present, (~present).sum() / present.sum(), 1)
    # The best threshold is the prevalence, which these weights make a half.
    assert held_out_threshold(BoostedLearner(20, max_depth=1)(table)).value == pytest.approx(0.5, abs=0.15)


def test_validation_follows_a_models_own_threshold():
    class Eager(ThresholdLearner):
        def fit_storage(self, data):
            model = super().fit_storage(data)
            model.threshold = 0.1
            return model

    found = validate(HEART, Eager(LogisticRegressionLearner()), Scheme(share=0.5))
    rows = found.results.row_indices
    expected = found.model(HEART[rows], 1)[:, 1] >= 0.1
    np.testing.assert_array_equal(found.results.predicted[0], expected)
    np.testing.assert_array_equal(found.trained_data.get_column("prediction")[rows], expected)
    assert found.diagnostics.loc["Accuracy", "Validation"] == pytest.approx(np.mean(expected == HEART.Y[rows]))


def test_predictions_of_a_class_that_the_test_data_lacks_count_as_errors():
    training = table_of("y", x=[1, 2, 3] * 10, y=["ash", "birch", "oak"] * 10)
    test = table_of("y", x=[1, 2, 3], y=["birch", "birch", "oak"])
    results = OnTestData(store_data=True, store_models=True)(training, test, [ForestLearner(20)])
    confusion = Confusion.of(from_results(results)[0])
    assert confusion.classes == ("ash", "birch", "oak")
    assert confusion.counts.tolist() == [[0, 0, 0], [1, 1, 0], [0, 0, 1]]
