import pickle
import tempfile
from pathlib import Path

import numpy as np
from AnyQt.QtCore import QPointF, Qt
from AnyQt.QtGui import QImage
from AnyQt.QtTest import QTest
from Orange.classification import NaiveBayesLearner
from Orange.data import Domain, Table
from Orange.evaluation import CrossValidation
from orangewidget.io import PngFormat, SvgFormat
from sklearn.metrics import confusion_matrix, roc_curve

from orangecontrib.forests.analysis.confusion import VIEWS
from orangecontrib.forests.analysis.splits import Scheme
from orangecontrib.forests.analysis.validation import validate
from orangecontrib.forests.learners import BoostedLearner, ForestLearner
from orangecontrib.forests.widgets.common.matrix_plot import CHARTS
from orangecontrib.forests.widgets.owconfusionmatrix import OWConfusionMatrix
from orangecontrib.forests.widgets.owimportance import OWImportance
from tests.support import table_of
from tests.widgets.base import WidgetCase

IRIS, HEART, HOUSING = Table("iris"), Table("heart_disease"), Table("housing")


class Viewer:
    def click(self, x, y, modifier=Qt.NoModifier):
        plot = self.widget.plot
        self.widget.show()
        for _ in range(3):  # axes find their widths while painting, which moves the plot
            plot.grab()
            QTest.qWait(10)
        QTest.mouseClick(
            plot.viewport(), Qt.LeftButton, modifier, plot.mapFromScene(plot.plotItem.vb.mapViewToScene(QPointF(x, y)))
        )
        self.finish()
        self.widget.hide()

    def choose(self, setting, text):
        combo = getattr(self.widget.controls, setting)
        combo.setCurrentText(text)
        combo.activated.emit(combo.currentIndex())
        combo.textActivated.emit(text)
        self.finish()

    def test_the_plot_saves_and_text_stays_text(self):
        table = table_of("y", **{"<b>x": range(40), "y": ["<b>a", "=1+1"] * 20})
        self.feed(model=ForestLearner(10)(table))
        self.click(-100, -100)  # which shows it, and so lays it out
        with tempfile.TemporaryDirectory() as folder:
            for writer, name in ((PngFormat, "plot.png"), (SvgFormat, "plot.svg")):
                writer.write(str(Path(folder, name)), getattr(self.widget, self.widget.graph_name))
            assert QImage(str(Path(folder, "plot.png"))).width() > 100
            assert "&lt;b&gt;" in Path(folder, "plot.svg").read_text("utf-8")
        assert "<b>x" not in self.report() and "<b>a" not in self.report() and "&lt;b&gt;" in self.report()


class TestConfusionMatrix(Viewer, WidgetCase):
    def setUp(self):
        self.widget = self.create_widget(OWConfusionMatrix)

    def test_a_forest_alone_is_scored_out_of_bag(self):
        model = ForestLearner(30)(IRIS)
        self.feed(model=model)
        expected = confusion_matrix(IRIS.Y, model.out_of_bag().predictions.argmax(axis=1))
        np.testing.assert_array_equal(self.output("matrix").X, expected)
        assert "150 out-of-bag rows" in self.widget.rows_label.text() and not self.messages("Warning")
        assert self.output("metrics").metas[:, 0].tolist() == [*IRIS.domain.class_var.values, "Overall"]
        self.choose("view", VIEWS[2])
        np.testing.assert_allclose(self.output("matrix").X, expected / expected.sum(axis=0))
        self.feed(model=pickle.loads(pickle.dumps(model)))
        np.testing.assert_allclose(self.output("matrix").X, expected / expected.sum(axis=0))
        assert self.output("annotated_data") is None

    def test_training_rows_are_called_so(self):
        for model, data, words in [
            (BoostedLearner(5)(IRIS), None, "150 training rows"),
            (ForestLearner(5)(IRIS), Table("iris"), "150 training rows"),
            (pickle.loads(pickle.dumps(ForestLearner(5)(IRIS))), IRIS[::-1], "150 training rows"),
            (NaiveBayesLearner()(IRIS[::2]), IRIS, "of which 75 are training rows"),
        ]:
            self.feed(model=model, data=data)
            assert words in self.widget.rows_label.text() and "training rows" in self.messages("Warning")
        self.feed(data=IRIS[1::2])
        assert not self.messages("Warning")

    def test_classes_that_the_model_or_the_data_lacks(self):
        model = ForestLearner(20)(table_of("y", x=[1, 2, 3] * 10, y=["ash", "birch", "oak"] * 10))
        self.feed(model=model, data=table_of("y", x=[3, 1, 2], y=["OAK", "oak", "elm"]))
        assert self.output("matrix").X.tolist() == [[0, 0, 0, 0], [0, 0, 0, 0], [1, 0, 1, 0], [0, 1, 0, 0]]

    def test_figures_line_up_and_headings_are_explained(self):
        self.feed(model=ForestLearner(30)(IRIS))
        table = self.widget.by_class.model()
        assert [table.index(0, column).data() for column in (1, 2)] == ["50", "1.000"]
        assert "the share that is found" in table.headerData(2, Qt.Horizontal, Qt.ToolTipRole)

    def test_a_choice_among_learners(self):
        results = CrossValidation(k=3, store_data=True)(IRIS, [ForestLearner(5), BoostedLearner(1, max_depth=1)])
        self.feed(results=results)
        self.widget.learners.activated.emit(1)
        np.testing.assert_array_equal(self.output("matrix").X, confusion_matrix(results.actual, results.predicted[1]))

    def test_clicking_cells_sends_their_rows_and_is_remembered(self):
        model = ForestLearner(30)(IRIS)
        predicted = model.out_of_bag().predictions.argmax(axis=1)
        self.feed(model=model)
        self.click(2, 1)
        assert self.output("selected_data").ids.tolist() == IRIS.ids[(IRIS.Y == 1) & (predicted == 2)].tolist()
        self.click(3, 0, Qt.ControlModifier)
        n_selected = 50 + ((IRIS.Y == 1) & (predicted == 2)).sum()
        assert self.output("annotated_data").get_column("Selected").sum() == n_selected
        again = self.reopened()
        self.feed(again, model=model)
        assert len(self.output("selected_data", again)) == n_selected
        self.choose("chart", CHARTS[2])
        self.click(25, 2)
        assert self.output("selected_data").ids.tolist() == IRIS.ids[(IRIS.Y == 2) & (predicted == 2)].tolist()
        assert self.widget.plot.cells_at(1, 2) == {(1, 2)}  # too thin a piece to hit with the mouse

    def test_the_threshold(self):
        model = ForestLearner(30)(HEART)
        chances = model.out_of_bag().predictions[:, 1]
        self.feed(model=model)
        self.widget.slider.setValue(20)
        np.testing.assert_array_equal(self.output("matrix").X, confusion_matrix(HEART.Y, chances >= 0.2))
        self.widget.choose_best_threshold()
        false_alarms, hits, _ = roc_curve(HEART.Y, chances)
        np.testing.assert_allclose(self.output("metrics").get_column("TSS")[-1], (hits - false_alarms).max())

    def test_bad_input_leaves_nothing_stale(self):
        for model, data, words in [
            (ForestLearner(3)(HOUSING), None, "numeric target"),
            (ForestLearner(3)(IRIS), IRIS.transform(Domain(IRIS.domain.attributes)), "no 'iris'"),
            (pickle.loads(pickle.dumps(BoostedLearner(3)(IRIS))), None, "Connect data"),
        ]:
            self.feed(model=ForestLearner(3)(IRIS), data=None)
            self.feed(model=model, data=data)
            assert words in self.messages() and self.output("matrix") is None and self.widget.by_class.frame.empty


class TestImportance(Viewer, WidgetCase):
    def setUp(self):
        self.widget = self.create_widget(OWImportance)

    def test_outputs_and_selection(self):
        model = ForestLearner(30)(HOUSING)
        self.feed(model=model)
        names = self.output("scores").metas[:, 0].tolist()
        assert len(names) == 13 and set(names[:2]) == {"LSTAT", "RM"}
        assert [variable.name for variable in self.output("features")] == names[:5]
        self.click(0.1, 1)
        self.click(0.1, 6, Qt.ControlModifier)
        reduced = self.output("reduced_data")
        assert [variable.name for variable in reduced.domain.variables] == [names[1], names[6], "MEDV"]
        again = self.reopened()
        self.feed(again, model=model)
        assert self.output("reduced_data", again).domain == reduced.domain
        self.feed(model=None)
        assert self.output("scores") is None

    def test_each_measure_of_boosting(self):
        model = BoostedLearner(10)(HEART)
        self.feed(model=model)
        for index, name in enumerate(["gain", "weight", "cover"], 1):
            self.widget.methods.activated.emit(index)
            np.testing.assert_allclose(self.output("scores").X[:, 0], np.sort(model.figure(name))[::-1])

    def test_3000_variables(self):
        x = np.random.default_rng(0).normal(size=(40, 3000))
        self.widget.controls.grouped.click()
        self.feed(model=ForestLearner()(Table.from_numpy(None, x, (x[:, 7] > 0) * 1.0)))
        assert len(self.output("scores")) == 3000
        assert len(self.widget.plot.getAxis("left")._tickLevels[0]) == 20

    def test_several_runs_show_as_boxes(self):
        self.feed(model=validate(HOUSING, ForestLearner(10), Scheme(n_runs=4)).model)
        assert self.widget.found.runs.shape == (4, 13) and "4 runs" in self.widget.label.text()
