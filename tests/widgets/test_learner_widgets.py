import threading
from unittest.mock import patch

import numpy as np
from Orange.data import Table
from Orange.evaluation import CA
from Orange.preprocess import PreprocessorList
from Orange.widgets.evaluate.owrocanalysis import OWROCAnalysis
from Orange.widgets.tests.base import WidgetLearnerTestMixin

from orangecontrib.forests.learners import EnsembleModel
from orangecontrib.forests.widgets.common import reports
from orangecontrib.forests.widgets.owboostedtrees import OWBoostedTrees
from orangecontrib.forests.widgets.owrandomforest import OWRandomForest
from tests.support import table_of
from tests.widgets.base import WidgetCase

IRIS, HOUSING = Table("iris"), Table("housing")


class Shared(WidgetLearnerTestMixin):
    def setUp(self):
        self.widget = self.create_widget(self.widget_class, stored_settings={"auto_apply": False})
        self.init()
        self.valid_datasets, self.data = (IRIS, HOUSING), IRIS
        self.inadequate_dataset, self.model_class = (table_of(x=[1, 2]), IRIS[:50], IRIS[:0]), EnsembleModel

    def test_send_report(self):
        with patch.object(reports, "HAVE_REPORT", True):  # or the button would ask for a file
            super().test_send_report()

    def wait_until_stop_blocking(self, *_):
        self.finish()

    def click_apply(self):
        super().click_apply()
        self.finish()

    def test_every_control_reaches_the_learner_and_is_saved(self):
        panel, expected = self.widget.panel, {}
        for name, control in panel.controls.items():
            if control.check is not None:
                control.check.toggle()
            elif control.combo is not None:
                control.combo.setCurrentIndex((control.combo.currentIndex() + 1) % control.combo.count())
            else:
                control.spin.stepBy(-1 if control.spin.value() == control.spin.maximum() else 1)
            expected[name] = control.value
            assert expected[name] != self.widget.LEARNER.declared()[name].default and control.toolTip()
        self.click_apply()
        assert self.output("learner").settings == expected == self.reopened().create_learner().settings
        assert not panel.replicable.isChecked()
        panel.restore.click()
        self.click_apply()
        assert self.output("learner").settings == self.widget.LEARNER().settings

    def test_a_changed_setting_is_applied_along_with_a_new_name(self):
        self.feed(data=IRIS)
        self.widget.panel.controls["n_estimators"].spin.setValue(7)
        self.widget.learner_name = "Seven"
        self.widget.learner_name_changed()
        self.widget.apply_button.button.click()
        assert (self.output("model").name, self.output("model").params["n_estimators"]) == ("Seven", 7)

    def test_the_chain_in_force_is_shown(self):
        self.feed(data=IRIS)
        assert "one-hot" in self.widget.chain_label.text()
        self.feed(preprocessor=PreprocessorList([]))
        assert "natively" in self.widget.chain_label.text() and self.output("model").preprocessing == []
        self.feed(preprocessor=None)
        self.widget.controls.split_natively.click()
        self.click_apply()
        assert self.output("model").preprocessing == []

    def test_bad_data_leaves_nothing_stale(self):
        self.feed(data=IRIS)
        self.feed(data=IRIS[:50])
        assert "'iris' has only one class" in self.messages()
        assert self.output("model") is None and self.widget.view.summary is None and self.output("learner") is not None
        with patch.object(self.widget.LEARNER, "_fit", side_effect=MemoryError):
            self.feed(data=IRIS)
        assert "Not enough memory" in self.messages()
        self.feed(data=IRIS)
        assert not self.messages()

    def test_a_stored_setting_out_of_range_is_named(self):
        widget = self.create_widget(self.widget_class, stored_settings={"parameters": {"n_estimators": -1}})
        self.feed(widget, data=IRIS)
        assert "Number of trees" in self.messages(widget=widget)

    def test_work_is_off_the_gui_thread_and_new_input_cancels_it(self):
        threads, fit = [], self.widget.LEARNER._fit

        def watched(*arguments):
            threads.append(threading.current_thread())
            return fit(*arguments)

        self.widget.parameters = {"n_estimators": 100_000}
        self.click_apply()
        with patch.object(self.widget.LEARNER, "_fit", watched):
            self.send_signal(self.widget.Inputs.data, HOUSING)
            self.process_events(lambda: threads)
            self.widget.parameters = {}
            for _ in range(50):
                self.widget.unconditional_apply()
            self.feed(data=IRIS)
        assert threading.main_thread() not in threads
        assert self.output("model").instances is IRIS

    def test_deleting_a_working_widget_ends_its_threads(self):
        self.widget.parameters = {"n_estimators": 100_000}
        self.click_apply()
        self.send_signal(self.widget.Inputs.data, HOUSING)
        self.widget.onDeleteWidget()
        assert not [thread for thread in threading.enumerate() if thread.name.startswith("forests")]

    def test_users_text_stays_text(self):
        self.widget.name_line_edit.setText("<i>name")
        self.click_apply()
        self.feed(data=table_of("y", x=range(40), z=[f"{i},5" for i in range(40)], y=["<b>", "=1+1"] * 20))
        assert "<i>name" not in self.report() and "&lt;i&gt;name" in self.report()
        assert "'z' looks numeric" in self.messages("Warning")


class TestRandomForest(Shared, WidgetCase):
    widget_class = OWRandomForest

    def test_out_of_bag_outputs(self):
        self.feed(data=IRIS)
        results, statistics, table = self.output("results"), self.output("statistics"), self.widget.view.summary.table
        assert list(table.columns) == ["50 trees", "100 trees"]
        np.testing.assert_allclose(table.loc["All classes", "100 trees"], 100 * (1 - CA(results)[0]))
        assert len(statistics) == 101 and (statistics.X[:, 0] + statistics.X[:, 1]).round().tolist() == [150] * 101
        np.testing.assert_allclose(statistics.X[-1], statistics.X[:-1].mean(axis=0))
        roc = self.create_widget(OWROCAnalysis)
        self.send_signal(roc.Inputs.evaluation_results, results, widget=roc)
        assert roc.classifier_names == ["Random Forest"] and not roc.Error.active

    def test_a_numeric_target_shows_variation_explained(self):
        self.feed(data=HOUSING)
        mse, explained = self.widget.view.summary.table["100 trees"]
        np.testing.assert_allclose(explained, 100 * (1 - mse / HOUSING.Y.var()))
        assert not self.widget.panel.controls["criterion"].isEnabled()

    def test_an_empty_plot_has_no_axes(self):
        for data, opacity in ((IRIS, 1), (None, 0)):
            self.feed(data=data)
            assert [self.widget.view.plot.getAxis(side).opacity() for side in ("left", "bottom")] == [opacity] * 2

    def test_with_no_rows_left_out_there_is_still_a_model(self):
        self.widget.parameters = {"bootstrap": False}
        self.click_apply()
        self.feed(data=IRIS)
        assert self.output("model") is not None and self.output("results") is None
        assert "No rows were left out" in self.widget.view.label.text()


class TestBoostedTrees(Shared, WidgetCase):
    widget_class = OWBoostedTrees

    def test_the_curve_is_honest_while_the_model_sees_every_row(self):
        self.feed(data=HOUSING)
        curves = self.widget.view.summary.curves
        assert curves["Rows set aside"][-1] > 10 * curves["Training rows"][-1]
        assert len(self.output("model").source.table) == 506
