"""Response Curves, Explain Rows, Proximity and Super Model."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from Orange.classification import KNNLearner, NaiveBayesLearner
from Orange.data import ContinuousVariable, DiscreteVariable, Domain, Table, TimeVariable
from Orange.regression import LinearRegressionLearner
from Orange.widgets.unsupervised.owhierarchicalclustering import OWHierarchicalClustering
from Orange.widgets.widget import AttributeList
from orangewidget.io import PngFormat, SvgFormat

from orangecontrib.forests.analysis import proximity
from orangecontrib.forests.learners import BoostedLearner, ForestLearner
from orangecontrib.forests.widgets.owexplainrows import OWExplainRows
from orangecontrib.forests.widgets.owproximity import OWProximity
from orangecontrib.forests.widgets.owresponsecurves import OWResponseCurves
from orangecontrib.forests.widgets.owsupermodel import OWSuperModel
from tests.analysis.mixed import mixed_table
from tests.widgets import base

IRIS, HEART = Table("iris"), Table("heart_disease")
FOREST = ForestLearner(n_estimators=10)


def choose(combo, text):
    combo.setCurrentText(text)
    combo.activated.emit(combo.currentIndex())
    combo.textActivated.emit(text)


def awkward_table():
    """Markup in names, dates, a constant, and more categories than a curve has points."""
    random = np.random.default_rng(0)
    variables = [
        ContinuousVariable("<b>x</b>"),
        TimeVariable("day", have_date=1),
        ContinuousVariable("same"),
        DiscreteVariable("plot", [f"<i>{number}" for number in range(70)]),
    ]
    x = np.column_stack([random.random(280), 1.7e9 + 86400 * np.arange(280), np.ones(280), np.arange(280) % 70])
    return Table.from_numpy(Domain(variables, DiscreteVariable("y", ["<u>", "=1+1"])), x, 1.0 * (x[:, 0] > 0.5))


def two_targets():
    model = LinearRegressionLearner()(Table("housing"))
    model.domain = Domain(model.domain.attributes[2:], model.domain.attributes[:2])
    return model


class TestResponseCurves(base.WidgetCase):
    def setUp(self):
        self.widget = self.create_widget(OWResponseCurves)

    def test_curves_come_in_order_of_importance(self):
        model = FOREST(IRIS)
        self.feed(model=model)
        names = [curve.variable.name for curve in self.widget.found.curves]
        assert {*names[:2]} == {"petal length", "petal width"}
        assert len(self.widget.grid.panels) == 4
        curves = self.output("curves")
        x = IRIS.X.copy()
        x[:, IRIS.domain.index(names[0])] = curves.get_column("Value")[0]
        assert curves.get_column("Probability of Iris-setosa")[0] == pytest.approx(model.outputs(x)[:, 0].mean())
        assert len(self.output("interactions")) == 6
        self.feed(model=None)
        assert self.output("curves") is self.output("interactions") is None
        assert not self.widget.grid.panels

    def test_selected_features_drive_it(self):
        chosen = [HEART.domain["thal"], IRIS.domain[0], HEART.domain["age"]]
        self.feed(model=FOREST(HEART), features=AttributeList(chosen))
        assert [curve.variable.name for curve in self.widget.found.curves] == ["thal", "age"]
        assert "'sepal length'" in self.messages("Information")
        assert self.output("curves").get_column("Label")[0] == HEART.domain["thal"].values[0]
        self.feed(features=AttributeList(chosen[:1]))
        assert self.output("interactions") is None
        self.feed(features=AttributeList(chosen[1:2]))
        assert "Nothing to draw" in self.messages()

    def test_class_and_pair_are_kept(self):
        model = BoostedLearner(n_estimators=5)(IRIS)
        self.feed(model=model)
        choose(self.widget.classes, "Iris-virginica")
        self.widget.pairs.selectRow(2)
        self.finish()
        pair = [variable.name for variable in self.widget.surface.variables]
        assert pair == self.widget.pairs.frame.iloc[2, :2].tolist()
        again = self.reopened()
        self.feed(again, model=model)
        assert [variable.name for variable in again.surface.variables] == pair
        assert again.pair_label.text().startswith("Probability of Iris-virginica")

    def test_awkward_variables(self):
        self.widget.individual = True
        self.feed(model=FOREST(awkward_table()))
        assert "64 commonest categories of 'plot'" in self.messages("Information")
        for row in range(6):
            self.widget.pairs.selectRow(row)
            self.finish()
            assert self.widget.surface is not None
            self.widget.heat_map.grab()
        self.widget.controls.all_classes.click()
        self.widget.grab()
        assert "&lt;b&gt;x" in self.report()
        assert "<b>x" not in self.report()

    def test_both_tabs_save_as_images(self):
        self.feed(model=FOREST(HEART))
        for tab in range(2):
            self.widget.tabs.setCurrentIndex(tab)
            with TemporaryDirectory() as folder:
                for kind, path in ((SvgFormat, Path(folder, "a.svg")), (PngFormat, Path(folder, "a.png"))):
                    kind.write(str(path), self.widget.figure)
                    assert path.stat().st_size > 5000

    def test_several_targets(self):
        table = HEART.transform(Domain(HEART.domain.attributes[2:], HEART.domain.attributes[:2]))
        self.feed(model=FOREST(table))
        choose(self.widget.classes, "gender = male")
        assert self.widget.pair_label.text().startswith("Probability of gender = male")
        assert 45 < self.output("curves").get_column("Predicted age").mean() < 60

    def test_refusals(self):
        self.feed(model=FOREST(IRIS), data=HEART)
        assert "does not have" in self.messages()
        self.feed(model=two_targets(), data=None)
        assert "one target" in self.messages()


class TestExplainRows(base.WidgetCase):
    def setUp(self):
        self.widget = self.create_widget(OWExplainRows)

    def test_contributions_sum_to_the_chosen_class(self):
        model = FOREST(IRIS)
        self.feed(model=model)
        choose(self.widget.classes, "Iris-virginica")
        table = self.output("contributions")
        np.testing.assert_allclose(
            table.X.sum(axis=1) + table.get_column("Base value"), model(IRIS, 1)[:, 2], atol=1e-9
        )
        self.feed(model=FOREST(Table("housing")))
        assert "Predicted MEDV" in self.output("contributions").domain
        self.feed(model=None)
        assert self.output("contributions") is None

    def test_a_click_shows_that_row(self):
        self.feed(model=FOREST(mixed_table(0, 0)))
        self.widget.show()
        found = self.widget.found
        row = found.values[:, found.ranked()[0]].argmax()
        x, y = self.widget.swarm.plotItem.listDataItems()[0].getData()
        dot = np.where(np.abs(y) < 0.5, x, -np.inf).argmax()
        self.widget.swarm.clicked.emit(x[dot], y[dot], False)
        assert self.widget.tabs.currentIndex() == 1
        assert self.widget.label.text().startswith(f"Row {row + 1}.")
        assert self.reopened().row == row + 1

    def test_one_row_and_too_many(self):
        table = awkward_table()
        self.widget.row, self.widget.n_rows = 50, 100
        self.feed(model=BoostedLearner(n_estimators=5)(table), data=table[:1])
        assert self.widget.label.text().startswith("Row 1. Log-odds of =1+1")
        assert "<b>x" not in self.report()
        self.feed(data=table)
        assert len(self.output("contributions")) == 100
        assert "100 rows drawn at random from 280" in self.messages("Warning")

    def test_other_models_are_refused(self):
        for model in (KNNLearner()(IRIS), two_targets()):
            self.feed(model=model)
            assert "Random Forest and Boosted Trees only" in self.messages()


class TestProximity(base.WidgetCase):
    def setUp(self):
        self.widget = self.create_widget(OWProximity, stored_settings={"n_trees": 20})

    def test_hierarchical_clustering_takes_the_distances(self):
        self.feed(data=IRIS.transform(Domain(IRIS.domain.attributes)))
        assert "unsupervised" in self.widget.label.text()
        clustering = self.create_widget(OWHierarchicalClustering)
        self.send_signal(clustering.Inputs.distances, self.output("distances"), widget=clustering)
        assert "Outlier score" in self.get_output(clustering.Outputs.annotated_data, clustering).domain
        self.feed(data=None)
        assert self.output("distances") is self.output("data") is None

    def test_a_model_brings_its_rows(self):
        self.feed(model=FOREST(awkward_table()))
        assert self.output("distances").shape == (280, 280)
        assert "<u>" not in self.report()
        self.feed(model=BoostedLearner(n_estimators=2)(IRIS))
        assert "Random Forest" in self.messages()

    def test_imputing(self):
        table = HEART.copy()
        with table.unlocked():
            table.Y[:10] = np.nan
        self.feed(data=table)
        assert np.isnan(self.output("data").X).sum() == 6
        self.widget.controls.impute_variables.click()
        self.widget.controls.impute_targets.click()
        filled = self.output("data")
        assert not filled.has_missing()
        assert filled.get_column("Imputed values").sum() == 16
        assert np.isnan(table.X).sum() == 6

    def test_scores_are_sent_when_the_matrix_is_refused(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(proximity, "MAX_MATRIX_ROWS", 100)
            self.feed(data=IRIS)
        assert "limit is 100 rows" in self.messages("Warning")
        assert self.output("distances") is None
        assert len(self.output("data")) == 150


class TestSuperModel(base.WidgetCase):
    def setUp(self):
        self.widget = self.create_widget(OWSuperModel)

    def connect(self, *learners):
        for number, learner in enumerate(learners):
            self.send_signal(self.widget.Inputs.learners, learner, number)
        self.finish()

    def test_members_come_and_go(self):
        self.connect(FOREST, NaiveBayesLearner())
        assert len(self.output("learner").learners) == 2
        assert self.output("model") is None
        self.feed(data=HEART)
        weights = self.output("weights")
        assert list(weights.get_column("Model")) == ["Random Forest", "naive bayes", "Super Model"]
        assert weights.get_column("Weight")[:2].sum() == pytest.approx(1)
        assert np.mean(self.output("model")(HEART) == HEART.Y) > 0.8
        assert self.output("disagreement")(HEART).max() > 0.1
        assert self.output("results").learner_names[-1] == "Super Model"
        self.connect(None, None)
        assert self.output("learner") is self.output("model") is self.output("predictions") is None

    def test_another_method_trains_nothing_again(self):
        self.feed(data=IRIS)
        self.connect(FOREST, KNNLearner())
        members = self.output("model").members
        self.widget.learner_name = "<b>all"
        for method in ("Mean", "Best member in each region"):
            choose(self.widget.methods, method)
            assert self.output("model").members == members
        assert "All rows" in self.report()
        assert "<b>all" not in self.report()
        assert self.reopened().methods.currentText() == method

    def test_a_failing_member_is_named(self):
        self.feed(data=IRIS)
        self.connect(FOREST, LinearRegressionLearner())
        assert "'linear regression' failed" in self.messages()
        assert self.output("model") is None
        assert self.output("learner") is not None
