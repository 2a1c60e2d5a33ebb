"""What the Random Forest and Boosted Trees widgets share."""

from collections.abc import Callable
from typing import Any

from Orange.data import Table
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.utils.owlearnerwidget import OWBaseLearner
from Orange.widgets.utils.sql import check_sql_input
from Orange.widgets.widget import Output
from orangewidget.utils import getmembers

from ...analysis.summary import Summary
from ...engine.errors import InputError
from ...engine.parameters import declared_for
from ...engine.warmup import FIRST_MODEL
from ...engine.work import Progress, part
from ...learners import EnsembleLearner, EnsembleModel
from ...learners.remarks import Remarks, remarks
from .base import Findings, ForestWidget, Job
from .controls import switch
from .parameter_panel import ParameterPanel
from .summary_view import SummaryView
from .views import TextLabel, add

#: A model's summary, and what goes to the widget's further outputs, by their attribute names.
Reviewed = tuple[Summary, dict[str, Any]]


class LearnerWidget(ForestWidget, OWBaseLearner, openclass=True):
    LEARNER: type[EnsembleLearner]
    needs_kernels = FIRST_MODEL
    model: Any
    #: Looks at a new model, off the GUI thread.
    review: Callable[[Any, Any, Progress], Reviewed]
    #: The share of the work that is training, not review.
    training_share: float

    want_main_area = resizing_enabled = True
    graph_name = "view.plot"

    #: Those that differ from their defaults. A new widget must not inherit a folded-away one from another workflow.
    parameters: dict[str, Any] = Setting({}, schema_only=True)
    split_natively = Setting(False, schema_only=True)

    class Error(ForestWidget.Error, OWBaseLearner.Error):
        pass

    class Warning(ForestWidget.Warning, OWBaseLearner.Warning):
        pass

    class Information(ForestWidget.Information, OWBaseLearner.Information):
        pass

    def add_main_layout(self) -> None:
        self.name_line_edit.setMinimumWidth(290)
        self.panel = add(
            gui.vBox(self.controlArea, "Settings"), ParameterPanel(self.LEARNER.declared(), self.parameters)
        )
        self.panel.edited.connect(self._on_edited)
        box = gui.vBox(self.controlArea, "Preprocessing")
        tip = "Skip the default preprocessing. The trees then split categories and missing values themselves."
        switch(box, self, "split_natively", "None: split natively", tip, self.settings_changed)
        self.chain_label = add(box, TextLabel())
        gui.rubber(self.controlArea)
        self.view = add(self.mainArea, SummaryView("Connect data to train a model and see its error."))

    def _on_edited(self, parameters: dict[str, Any]) -> None:
        self.parameters = parameters
        self.settings_changed()

    def settings_changed(self) -> None:
        if self.task is not None and not self.auto_apply:
            self.stop()
        self.Warning.outdated_learner(shown=not self.auto_apply)
        self.apply_as(self._UPDATE)  # a plain `apply` after renaming would only send the old model again

    # Orange's base class calls `apply` and `unconditional_apply`, and its button wants a deferred method.

    def add_bottom_buttons(self) -> None:
        self.apply_button = gui.auto_apply(self.buttonsArea, self)

    @gui.deferred
    def commit(self) -> None:
        super().apply()

    def apply(self) -> None:
        self.commit.deferred()

    def unconditional_apply(self) -> None:
        self.commit.now()

    def create_learner(self) -> EnsembleLearner:
        known = {name: value for name, value in self.parameters.items() if name in self.LEARNER.declared()}
        chain = [] if self.preprocessors is None and self.split_natively else self.preprocessors
        return self.LEARNER(preprocessors=chain, **known)

    def update_learner(self) -> None:
        super().update_learner()
        steps = ", ".join(self.learner.describe_preprocessing())
        origin = "Connected" if self.preprocessors is not None else "Default"
        self.chain_label.setText(
            f"{origin}: {steps}." if steps else "Categories and missing values are split natively."
        )
        self.controls.split_natively.setEnabled(self.preprocessors is None)

    def handleNewSignals(self) -> None:
        classifies = self.data is None or self.data.domain.has_discrete_class
        self.panel.enable_only(declared_for(self.LEARNER.__returns__.kind, classifies))
        super().handleNewSignals()

    @OWBaseLearner.Inputs.data
    @check_sql_input
    def set_data(self, data: Table | None) -> None:
        self.data, self.model = data, None

    def update_model(self) -> None:
        self.clear_results()
        learner, data, review, share = self.learner, self.data, type(self).review, self.training_share
        if data is None:
            self.stop()
            try:
                learner.check_settings()
            except InputError as refusal:
                self.Error.data_error(str(refusal))
            return

        def train(job: Job) -> tuple[Reviewed, Remarks]:
            model = learner(data, part(job, 0, share))
            job.meanwhile(self._on_trained, model)
            return review(model, learner, part(job, share, 1)), remarks(data)

        self.run(train, self._on_reviewed)

    def _on_trained(self, model: EnsembleModel) -> None:
        self.model, model.name = model, self.effective_learner_name()
        self.Outputs.model.send(model)
        # With no output still to come, the widgets downstream need not wait for the review.
        self.setInvalidated(len(getmembers(self.Outputs, Output)) > 2)

    def _on_reviewed(self, found: tuple[Reviewed, Remarks]) -> None:
        (summary, outputs), about_data = found
        self.view.show_summary(summary)
        self.tell(about_data.warnings, about_data.notes)
        for name, value in outputs.items():
            getattr(self.Outputs, name).send(value)

    def clear_results(self) -> None:
        self.model = None
        self.view.show_summary(None)

    def withdraw(self) -> None:
        super().withdraw()
        self.Outputs.learner.send(self.learner)  # it may well work on other data

    def findings(self) -> Findings:
        learner = self.learner or self.create_learner()
        settings = {each.label: each.describe(getattr(learner, name)) for name, each in learner.declared().items()}
        facts = {"Name": learner.name, "Preprocessing": self.chain_label.text(), **settings}
        data = (
            {}
            if self.data is None
            else {"Data": {"Rows": len(self.data), "Variables": len(self.data.domain.attributes)}}
        )
        return {"Settings": facts, **data, **self.view.findings()}
