import shutil
import tempfile
from pathlib import Path

import numpy as np
from AnyQt.QtWidgets import QComboBox
from Orange.classification import NaiveBayesLearner
from Orange.data import Domain, Table

from orangecontrib.forests.analysis.search_space import GRID
from orangecontrib.forests.analysis.splits import GROUPS
from orangecontrib.forests.learners import BoostedLearner, ForestLearner
from orangecontrib.forests.widgets.owloadforest import OWLoadForest
from orangecontrib.forests.widgets.owpredict import OWPredict
from orangecontrib.forests.widgets.owsaveforest import OWSaveForest
from orangecontrib.forests.widgets.owtune import OWTune
from orangecontrib.forests.widgets.owvalidate import OWValidate
from tests.widgets.base import TIMEOUT, WidgetCase

IRIS, HEART, HOUSING = Table("iris"), Table("heart_disease"), Table("housing")


class TestValidate(WidgetCase):
    def setUp(self):
        self.widget = self.create_widget(OWValidate, stored_settings={"n_runs": 3})

    def test_outputs_charts_and_report(self):
        several = HOUSING.transform(
            Domain(HOUSING.domain.attributes[1:], [HOUSING.domain[0], HOUSING.domain.class_var])
        )
        for table, learner, n_charts in [
            (HOUSING, BoostedLearner(5), 3),
            (IRIS, NaiveBayesLearner(), 4),
            (several, ForestLearner(5), 3),
        ]:
            self.feed(data=table, learner=learner)
            assert len(self.output("trained_data")) == len(table) and len(self.output("runs")) == 3
            assert self.output("diagnostics").get_column("Validation")[0] == round(len(table) / 10)
            assert self.widget.charts.kinds.count() == n_charts
            for chart in range(n_charts):
                self.widget.charts.kinds.setCurrentIndex(chart)
                self.widget.charts.kinds.activated.emit(chart)
                assert self.widget.charts.plot.plotItem.items
            assert "Diagnostics" in self.report()

    def test_nothing_held_out(self):
        self.widget.percent_held = 0
        self.feed(data=HOUSING, learner=ForestLearner(20))
        assert len(self.output("model").instances) == 506 and self.output("results") is None
        assert list(self.widget.found.diagnostics.columns) == ["Training", "Out of bag"]

    def test_by_group_column(self):
        self.widget.method = GROUPS
        self.feed(data=HEART, learner=ForestLearner(5))
        assert "Choose the group column" in self.messages() and self.output("model") is None
        self.widget.group_columns.choose("chest pain")
        trained = self.output("trained_data")
        assert len(set(zip(trained.get_column("fold"), trained.get_column("chest pain"), strict=True))) == 4
        assert self.reopened().scheme() == self.widget.scheme()


class TestTune(WidgetCase):
    def setUp(self):
        self.widget = self.create_widget(OWTune, stored_settings={"search": GRID})

    def test_the_size_shows_before_the_start(self):
        self.feed(data=IRIS, learner=ForestLearner(5))
        assert "20 combinations" in self.widget.size_label.text() and self.output("model") is None
        self.widget.editor.rows["min_samples_leaf"][1][1].setValue(3)
        assert "8 combinations" in self.widget.size_label.text()
        self.widget.button.click()
        assert (
            len(self.output("trials")) == 8
            and self.output("learner").max_features == self.widget.found.best["max_features"]
        )
        assert "took no part" in self.report()
        again = self.reopened()
        self.feed(again, data=IRIS, learner=ForestLearner(5))
        assert again.editor.space() == self.widget.editor.space()
        self.feed(data=HOUSING)
        assert self.output("model") is None

    def test_stopping_keeps_the_best_so_far(self):
        self.widget.ranges = {"forest": {"min_samples_leaf": (True, 1, 2000, 1)}}
        self.feed(data=HOUSING, learner=ForestLearner(20))
        self.widget.button.click()
        self.process_events(lambda: len(self.widget.table.frame) > 1, timeout=TIMEOUT)
        self.widget.button.click()
        assert 1 < len(self.output("trials")) < 8000 and self.output("model") is not None
        assert self.widget.button.text() == "Start" and self.widget.button.isEnabled()

    def test_bins_can_start_from_exact_search(self):
        self.feed(data=IRIS, learner=BoostedLearner(3))
        for name, (check, _) in self.widget.editor.rows.items():
            check.setChecked(name == "max_bin")
        low, high, _ = self.widget.editor.rows["max_bin"][1]
        low.setValue(0)
        high.setValue(64)
        self.widget.button.click()
        assert self.output("trials").get_column("Bins").tolist() == [0, 64]

    def test_another_learner_is_refused(self):
        self.feed(data=IRIS, learner=NaiveBayesLearner())
        assert "Random Forest or Boosted Trees" in self.messages()


class TestPredict(WidgetCase):
    def setUp(self):
        self.widget = self.create_widget(OWPredict)

    def test_a_renamed_column_is_matched_by_hand_and_remembered(self):
        model, variables = ForestLearner(20)(HOUSING), HOUSING.domain.attributes
        renamed = Table.from_numpy(Domain([*variables[:-1], variables[-1].copy(name="poverty")]), HOUSING.X)
        self.feed(model=model, data=renamed)
        assert "needs 'LSTAT'" in self.messages() and self.output("predictions") is None
        matches = self.widget.matches.model()
        assert matches.index(0, 0).data() == "LSTAT"
        self.widget.matches.edit(matches.index(0, 1))
        self.widget.matches.commitData(self.widget.matches.findChild(QComboBox))  # leaving it chooses nothing
        assert self.widget.chosen == {}
        matches.setData(matches.index(0, 1), "poverty")
        np.testing.assert_array_equal(self.output("predictions").get_column("prediction"), model(HOUSING))
        assert "out-of-bag rows" in self.widget.label.text() and "poverty" in self.report()
        again = self.reopened()
        self.feed(again, model=model, data=renamed)
        np.testing.assert_array_equal(
            self.output("predictions", again).get_column("prediction_P95"), model.quantiles(HOUSING.X, [0.95])[:, 0]
        )

    def test_the_threshold_applies_to_two_classes_only(self):
        model = ForestLearner(10)(HEART)
        self.feed(model=model, data=HEART)
        self.widget.controls.threshold.setValue(0.25)
        np.testing.assert_array_equal(
            self.output("predictions").get_column("prediction"), model(HEART, 1)[:, 1] >= 0.25
        )
        self.feed(model=ForestLearner(3)(IRIS), data=IRIS)
        assert not self.messages() and not self.widget.controls.threshold.isEnabled()

    def test_boosting_says_how_to_get_intervals(self):
        self.feed(model=BoostedLearner(10)(HOUSING[::2]), data=HOUSING[1::2])
        assert "cross-fit" in self.messages("Warning") and "prediction" in self.output("predictions").domain
        self.widget.controls.cross_fits.click()
        assert "prediction_P05" in self.output("predictions").domain and not self.messages("Warning")

    def test_probabilities_and_applicability_for_any_model(self):
        for model in (ForestLearner(10)(IRIS[::2]), NaiveBayesLearner()(IRIS[::2])):
            self.widget.all_probabilities = self.widget.applicability = True
            self.feed(model=model, data=IRIS)
            table = self.output("predictions")
            np.testing.assert_allclose(table.get_column("probability_Iris-virginica"), model(IRIS, 1)[:, 2])
            assert (table.get_column("dissimilarity")[::2] == 0).all()


class TestSaveAndLoad(WidgetCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="forêt "))
        self.addCleanup(shutil.rmtree, self.folder)
        (self.folder / "old").mkdir()
        self.widget = self.create_widget(OWSaveForest, env={"basedir": str(self.folder / "old")})

    def test_a_moved_workflow_finds_its_model(self):
        model = ForestLearner(10)(IRIS)
        self.feed(model=model)
        self.widget.editor.setPlainText("<b>notes")
        self.widget.save_as(self.folder / "old" / "m.forest")
        self.finish()
        assert "Saved m.forest" in self.widget.label.text() and self.widget.file["relative"] == "m.forest"
        (self.folder / "old").rename(self.folder / "new")
        self.widget = self.create_widget(
            OWLoadForest, {"file": self.widget.file}, env={"basedir": str(self.folder / "new")}
        )
        np.testing.assert_array_equal(self.output("model")(IRIS, 1), model(IRIS, 1))
        assert self.widget.notes.text() == "<b>notes" and "&lt;b&gt;notes" in self.report()
        (self.folder / "new" / "m.forest").write_bytes(b"cut")
        self.widget.load()
        assert self.output("model") is None and "m.forest" in self.messages()

    def test_nothing_is_overwritten_unasked(self):
        path = self.folder / "m.forest"
        self.feed(model=ForestLearner(3)(IRIS))
        self.widget.save_as(path)
        self.finish()
        before = path.read_bytes()
        self.feed(model=ForestLearner(4)(IRIS))
        assert path.read_bytes() == before
        self.widget.auto_save = True
        self.feed(model=NaiveBayesLearner()(IRIS))
        assert "Save Model" in self.messages() and path.read_bytes() == before
        self.feed(model=ForestLearner(4)(IRIS))
        assert path.read_bytes() != before
