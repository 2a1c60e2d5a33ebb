"""Our learners and models in Orange's own widgets."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
from AnyQt.QtCore import QTimer
from Orange.data import Table
from Orange.evaluation import CA, R2
from Orange.widgets.data.owrank import OWRank
from Orange.widgets.evaluate.owparameterfitter import OWParameterFitter
from Orange.widgets.evaluate.owpredictions import OWPredictions
from Orange.widgets.evaluate.owtestandscore import OWTestAndScore
from Orange.widgets.model.owcalibratedlearner import OWCalibratedLearner
from Orange.widgets.model.owloadmodel import OWLoadModel
from Orange.widgets.model.owsavemodel import OWSaveModel
from Orange.widgets.model.owstack import OWStackedLearner

from orangecontrib.forests.analysis.results import from_results
from orangecontrib.forests.learners import BoostedLearner, ForestLearner
from orangecontrib.forests.widgets.owrandomforest import OWRandomForest
from tests.support import table_of
from tests.widgets.base import TIMEOUT, WidgetCase

HEART, HOUSING = Table("heart_disease"), Table("housing")


class InStockWidgets:
    def connected(self, kind, settings=None, **inputs):
        widget = self.create_widget(kind, stored_settings=settings)
        for name, value in inputs.items():
            self.send_signal(getattr(widget.Inputs, name), value, widget=widget)
        return widget

    def result(self, widget, name):
        found = self.get_output(getattr(widget.Outputs, name), widget, TIMEOUT)
        assert not widget.Error.active
        return found

    def test_the_canvas_lives_while_save_model_computes_the_figures(self):
        self.create_widget(OWRandomForest)  # as on any canvas that has a fresh model
        model, ticks = self.learner(20)(HOUSING), []
        with tempfile.TemporaryDirectory() as folder:
            widget = self.connected(OWSaveModel, model=model)
            widget.filename = str(Path(folder, "model.pkcls"))
            QTimer.singleShot(0, lambda: ticks.append(model.figures.keys() >= {"ranges", "seen_levels"}))
            widget.do_save()
            assert ticks == [False]
            assert pickle.loads(Path(widget.filename).read_bytes()).figures.keys() == model.figures.keys()

    def test_test_and_score(self):
        for table, score in ((HEART, CA), (HOUSING, R2)):
            widget = self.connected(OWTestAndScore, train_data=table, learner=self.learner(20))
            results = self.result(widget, "evaluations_results")
            assert 0.74 < score(results)[0] < 0.92
            assert "not used in training" in from_results(results)[0].description

    def test_test_and_score_on_training_rows_is_recognised(self):
        widget = self.connected(
            OWTestAndScore,
            {"resampling": OWTestAndScore.TestOnTrain, "__version__": OWTestAndScore.settings_version},
            train_data=HEART,
            learner=self.learner(5),
        )
        assert from_results(self.result(widget, "evaluations_results"))[0].saw_rows

    def test_predictions(self):
        model = self.learner(10)(HEART)
        widget = self.connected(OWPredictions, data=HEART, predictors=model)
        np.testing.assert_array_equal(self.result(widget, "evaluation_results").predicted[0], model(HEART))
        self.send_signal(widget.Inputs.data, HEART[:, 1:], widget=widget)
        assert "needs 'age'" in self.messages(widget=widget)

    def test_rank_sums_one_hot_columns(self):
        random = np.random.default_rng(0)
        kind, x = random.integers(12, size=600), random.normal(size=600)
        table = table_of("y", kind=[f"k{k}" for k in kind], x=x, y=kind % 2 * 2 + 0.6 * x)
        scores = self.result(self.connected(OWRank, data=table, scorer=self.learner(20)), "scores")
        by_name = dict(zip(scores.metas[:, 0], scores.X[:, -1], strict=True))
        assert by_name["kind"] > by_name["x"] and abs(by_name["kind"] + by_name["x"] - 1) < 1e-9

    def test_calibrated_learner(self):
        model = self.result(self.connected(OWCalibratedLearner, data=HEART, base_learner=self.learner(10)), "model")
        assert np.mean(model(HEART) == HEART.Y) > 0.85

    def test_stacking(self):
        for table in (HEART, HOUSING):
            model = self.result(self.connected(OWStackedLearner, data=table, learners=self.learner(10)), "model")
            assert np.corrcoef(model(table), table.Y)[0, 1] > 0.7

    def test_parameter_fitter(self):
        widget = self.connected(OWParameterFitter, data=HOUSING, learner=self.learner())
        self.process_events(lambda: widget.task is None, timeout=TIMEOUT)
        assert not widget.Error.active
        train, validation = (
            bars.opts["height"]
            for bars in (widget.graph._FitterPlot__bar_item_tr, widget.graph._FitterPlot__bar_item_cv)
        )
        assert len(validation) > 2 and validation[-1] > validation[0] and train[-1] > validation[-1]

    def test_save_and_load_model(self):
        model = self.learner(10)(HEART)
        with tempfile.TemporaryDirectory() as folder:
            saver, path = self.connected(OWSaveModel, model=model), str(Path(folder, "m.pkcls"))
            saver.filename = path
            saver.do_save()
            loader = self.create_widget(OWLoadModel)
            loader.add_path(path)
            loader.open_file()
            assert len(pickle.loads(Path(path).read_bytes()).instances) == 0
        np.testing.assert_array_equal(self.result(loader, "model")(HEART, 1), model(HEART, 1))


class TestForest(InStockWidgets, WidgetCase):
    learner = ForestLearner


class TestBoosted(InStockWidgets, WidgetCase):
    learner = BoostedLearner
