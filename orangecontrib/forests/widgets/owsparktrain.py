"""The Spark Train widget."""

from AnyQt.QtCore import Qt
from Orange.base import Learner, Model
from Orange.data import Table
from Orange.evaluation import Results
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Input, Output

from ..analysis.frames import as_table
from ..analysis.results import as_results
from ..analysis.summary import characteristics, summarise, tree_statistics
from ..cluster import SparkTable, Trained, train
from ..learners import ForestLearner, ForestModel
from .common.base import Findings, Job
from .common.controls import number, switch
from .common.spark_widget import SparkWidget
from .common.summary_view import SummaryView
from .common.views import FrameView, add


class OWSparkTrain(SparkWidget):
    name = "Spark Train"
    description = "Train a random forest or boosted trees on a table that stays on the cluster."
    icon = "icons/spark_train.svg"
    priority = 210
    keywords = "spark, cluster, random forest, boosting, big data, distributed"
    graph_name = "view.plot"

    class Inputs:
        table = Input("Spark Table", SparkTable)
        learner = Input("Learner", Learner)

    class Outputs:
        model = Output("Model", Model, default=True, dynamic=False)
        results = Output("Evaluation Results", Results)
        matrix = Output("Matrix", Table)
        statistics = Output("Tree Statistics", Table)

    automatic_memory = Setting(True)
    memory_mb = Setting(1024)
    auto_apply = Setting(True)

    def __init__(self) -> None:
        super().__init__()
        self.table: SparkTable | None = None
        self.learner: Learner | None = None
        self.trained: Trained | None = None

        box = gui.vBox(self.controlArea, "Memory for each task")
        tip = "Half of a core's share of the memory, on the smallest worker."
        switch(box, self, "automatic_memory", "Automatic", tip, self.handleNewSignals)
        tip = "It limits the rows of each tree. They are still drawn from the whole table."
        number(box, self, "memory_mb", "Megabytes:", (1, 1_000_000), tip, self.handleNewSignals, step=256)
        self.facts = add(gui.vBox(self.controlArea, "Model"), FrameView(most_rows=9))
        self.facts.setMinimumWidth(290)
        self.facts.setHorizontalScrollBarPolicy(Qt.ScrollBarAlwaysOff)
        gui.rubber(self.controlArea)
        gui.auto_apply(self.buttonsArea, self, "auto_apply")
        self.add_cancel_button(self.buttonsArea)
        invitation = "Connect Spark Data. With no learner, a random forest with the default settings is trained."
        self.view = add(self.mainArea, SummaryView(invitation))
        self.handleNewSignals()

    def handleNewSignals(self) -> None:
        self.controls.memory_mb.setEnabled(not self.automatic_memory)
        if self.table is None or not self.auto_apply:
            self.stop()
        self.commit.deferred()

    @gui.deferred
    def commit(self) -> None:
        if (table := self.table) is None:
            return
        learner = ForestLearner() if self.learner is None else self.learner
        memory_mb = None if self.automatic_memory else self.memory_mb
        self.clear_results()

        def work(job: Job) -> Trained:
            job.status("Training on Spark…")
            return train(table, learner, memory_mb, job)

        self.run(work, self._show)

    def cancel_job(self) -> None:
        super().cancel_job()
        if not self.auto_apply:  # so that Apply can be pressed again
            self.commit.deferred()

    def _show(self, trained: Trained) -> None:
        self.trained, model, scored, confusion = trained, trained.model, trained.scored, trained.confusion
        self.view.show_summary(summarise(model))
        self.facts.show_facts(trained.facts())
        is_forest = isinstance(model, ForestModel)
        untested = [] if is_forest or scored else ["For Evaluation Results, let the learner stop early."]
        self.tell(trained.warnings, trained.notes + untested)
        self.Outputs.model.send(model)
        self.Outputs.results.send(None if scored is None else as_results([scored]))
        self.Outputs.matrix.send(None if confusion is None else as_table(confusion.matrix(), "Confusion matrix"))
        statistics = tree_statistics(model) if isinstance(model, ForestModel) else None
        self.Outputs.statistics.send(None if statistics is None else as_table(statistics, "Tree statistics"))

    def clear_results(self) -> None:
        self.trained = None
        self.view.show_summary(None)
        if self.table is not None:
            self.view.label.clear()
        self.facts.show_facts({})

    def findings(self) -> Findings:
        if self.trained is None:
            return {}
        return {"Model": characteristics(self.trained.model), "On Spark": self.trained.facts(), **self.view.findings()}
