"""The Tune widget."""

import threading

import numpy as np
import pandas as pd
from Orange.base import Learner, Model
from Orange.data import Table
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Output

from ..analysis.frames import as_table, as_text
from ..analysis.search_space import GRID, MAX_TRIALS, QUICK, ROBUST, grid_size, tunable, usually_tuned
from ..analysis.splits import BLOCKS, FOLDS, GROUPS
from ..analysis.tuning import N_SEEDS, Tuning, objectives_for, tune
from ..engine.errors import InputError
from ..learners import EnsembleLearner
from .common.base import Findings, Job
from .common.controls import button, choice, number, switch
from .common.keyed_combo import keyed_choice
from .common.plots import ACCENT, Plot
from .common.space_editor import SpaceEditor
from .common.splitting_widget import SplittingWidget
from .common.views import FrameView, TextLabel, add


class OWTune(SplittingWidget):
    name = "Tune"
    description = "Search for the best settings of a forest or boosted trees, and test them on fresh rows."
    icon = "icons/tune.svg"
    priority = 60
    keywords = "tune, hyperparameters, grid search, random search, optimise, optimize"
    graph_name = "plot"
    preferred_size = (1040, 640)

    class Outputs:
        learner = Output("Learner", Learner)
        model = Output("Model", Model)
        trials = Output("Trials", Table)

    search = Setting(QUICK)
    n_trials = Setting(20)
    objective = Setting("", schema_only=True)
    method = Setting(FOLDS)
    n_folds = Setting(3)
    #: The user's edits, by kind of learner and parameter: tuned or not, lowest, highest, step.
    ranges: dict[str, dict[str, tuple[bool, float, float, float]]] = Setting({}, schema_only=True)
    auto_start = Setting(False)

    def __init__(self) -> None:
        super().__init__()
        self.found: Tuning | None = None
        self._stop = threading.Event()
        box = gui.vBox(self.controlArea, "Search")
        tip = f"A grid tries every combination. Random search tries some; the robust one with {N_SEEDS} seeds each."
        choice(box, self, "search", (QUICK, ROBUST, GRID), tip, self.settings_changed)
        tip = "How many combinations to try."
        number(box, self, "n_trials", "Random trials:", (1, MAX_TRIALS), tip, self.settings_changed)
        tip = "The figure that picks the winner."
        self.objectives = keyed_choice(box, self, "objective", {}, tip, self.settings_changed, "Objective:")
        self.add_split_controls(box, (FOLDS, GROUPS, BLOCKS))
        box = gui.vBox(self.controlArea, "Settings to tune")
        self.editor = add(box, SpaceEditor())
        self.editor.edited.connect(self._on_range)
        self.size_label = add(box, TextLabel())
        gui.rubber(self.controlArea)
        tip = "Start again whenever an input or a setting changes."
        switch(self.buttonsArea, self, "auto_start", "Start automatically", tip, self._on_auto_start)
        self.button = button(self.buttonsArea, "Start", "Stopping keeps the best trial so far.", self.start_or_stop)

        self.label = add(self.mainArea, TextLabel())
        self.plot = add(self.mainArea, Plot("Trial"), 1)
        self.table = add(self.mainArea, FrameView(most_rows=6))
        self.handleNewSignals()

    def handleNewSignals(self) -> None:
        names = [] if self.data is None else list(objectives_for(self.data))
        self.objectives.offer({name: name for name in names})
        if isinstance(self.learner, EnsembleLearner):
            n_columns = 10 if self.data is None else self.learner.count_columns(self.data.domain)
            usual = usually_tuned(self.learner)
            ranges = {name: (name in usual, *limits) for name, limits in tunable(self.learner, n_columns).items()}
            edited = self.ranges.get(self.learner.__returns__.kind, {})
            self.editor.show_ranges(
                self.learner.declared(), {name: edited.get(name, each) for name, each in ranges.items()}
            )
        else:
            self.editor.show_ranges({}, {})
        self.settings_changed()

    def _on_range(self, name: str, limits: tuple[bool, float, float, float]) -> None:
        assert self.learner is not None
        kind = self.learner.__returns__.kind
        self.ranges = self.ranges | {kind: self.ranges.get(kind, {}) | {name: limits}}
        self.settings_changed()

    def _on_auto_start(self) -> None:
        if self.auto_start and self.task is None and self.found is None:
            self.start_or_stop()

    def settings_changed(self) -> None:
        self.update_controls()
        self.controls.n_trials.setEnabled(self.search != GRID)
        self.stop()
        self.size_label.setText(self._describe_size())
        if self.learner is not None and not isinstance(self.learner, EnsembleLearner):
            self.Error.data_error("Tune needs the learner of Random Forest or Boosted Trees.")
        elif self.auto_start:
            self.start_or_stop()

    def _describe_size(self) -> str:
        if not isinstance(self.learner, EnsembleLearner):
            return "Connect a learner."
        try:
            size = grid_size(self.learner, self.editor.space())
        except InputError as refusal:
            return str(refusal)
        n_tried = size if self.search == GRID else min(size, self.n_trials)
        return (
            f"The grid has {size:,} combinations; {'all' if n_tried == size else format(n_tried, ',')} will be tried."
        )

    def start_or_stop(self) -> None:
        if self.task is not None:
            self._stop.set()
            self.button.setEnabled(False)
            return
        data, learner = self.data, self.learner
        if data is None or not isinstance(learner, EnsembleLearner):
            return
        self.clear_results()
        self._stop = stop = threading.Event()
        options = self.editor.space(), self.search, self.n_trials, self.objectives.key, self.scheme()

        def work(job: Job) -> Tuning:
            return tune(data, learner, *options, job, lambda trials: job.meanwhile(self._show_trials, trials), stop)

        self.run(work, self._show)
        self.button.setText("Stop")
        self.label.setText("Searching…")

    def _show_trials(self, trials: pd.DataFrame) -> None:
        objective = self.objectives.key
        scores, numbers, lower_wins = trials[objective].to_numpy(), np.arange(1, len(trials) + 1), objective == "RMSE"
        self.plot.reset()
        self.plot.add_line(numbers, (np.fmin if lower_wins else np.fmax).accumulate(scores), ACCENT)
        self.plot.add_points(numbers[~np.isnan(scores)], scores[~np.isnan(scores)])
        self.plot.label_axes("Trial; the line is the best so far", f"{objective}, cross-validated")
        self.plot.frame_data([0, len(trials) + 1], scores)
        self.table.show_frame(trials.sort_values(objective, ascending=lower_wins, kind="stable"))

    def _show(self, found: Tuning) -> None:
        self.clear_results()
        self.found = found
        self._show_trials(found.trials)
        self.label.setText(
            f"{found.objective} on the test rows: {as_text(found.score)} tuned, {as_text(found.untuned_score)} untuned."
            f"\n{found.description}"
        )
        self.tell(found.warnings)
        self.Outputs.learner.send(found.learner)
        self.Outputs.model.send(found.model)
        self.Outputs.trials.send(as_table(found.trials, "Trials"))

    def clear_results(self) -> None:
        self.found = None
        is_ready = self.data is not None and isinstance(self.learner, EnsembleLearner)
        self.label.setText("Press Start." if is_ready else "Connect data and a learner.")
        self.button.setText("Start")
        self.button.setEnabled(is_ready)
        self.plot.reset()
        self.table.show_frame(None)

    def findings(self) -> Findings:
        if (found := self.found) is None:
            return {}
        declared = found.learner.declared()
        best = {declared[name].label: declared[name].describe(value) for name, value in found.best.items()}
        return {
            "Result": f"{self.search}. {self.label.text()}",
            "Best settings": best,
            "Trials, best first": self.table.frame,
        }
