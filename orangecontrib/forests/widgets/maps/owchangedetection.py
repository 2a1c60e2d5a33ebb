"""The Change Detection widget."""

from pathlib import Path
from typing import Any, NamedTuple

from AnyQt.QtWidgets import QSizePolicy, QTabWidget
from Orange.data import Table
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Input, MultiInput, Output

from ...engine.errors import InputError
from ...geo import cold
from ...geo.change import HOW_TO_INSTALL, SUFFIX, ChangeAnalysis, describe_observations, detect_changes
from ...geo.clouds import CODINGS
from ...geo.dates import days_in, iso
from ...geo.observations import SCALES, Observations, choose_observations
from ...geo.series import Entry, date_entries, find_series
from ...geo.stack import RasterStack
from ..common.base import Findings, Job
from ..common.controls import number
from ..common.keyed_combo import keyed_choice
from ..common.sheet import Cell, Sheet
from ..common.views import add
from .drafts import DraftWidget
from .history_view import HistoryView
from .signals import Connected

_AUTOMATIC = {"auto": "Automatic"}


class _Series(NamedTuple):
    """As much as could be understood, so that the rest can be corrected."""

    entries: list[Entry]
    names: list[str]
    observations: Observations | InputError


class OWChangeDetection(DraftWidget):
    name = "Change Detection"
    description = "Find each cell's stable periods and breaks in a series of images, to classify any date."
    icon = "icons/change_detection.svg"
    priority = 120
    keywords = "ccdc, cold, time series, landsat, sentinel, break, disturbance, harmonic, land cover"
    graph_name = "view.plot"
    needs_kernels = ()
    preferred_size = (1180, 640)
    formats = {SUFFIX: "Change analysis"}

    class Inputs:
        images = MultiInput("Images", RasterStack, default=True)
        masks = Input("Cloud Masks", RasterStack)
        area = Input("Area of Interest", Table)

    class Outputs:
        rasters = Output("Rasters", RasterStack, default=True)
        breaks = Output("Breaks", RasterStack)

    #: By file or band, the dates that were typed.
    dates: dict[str, str] = Setting({}, schema_only=True)
    #: None is the default bands.
    bands: list[str] | None = Setting(None, schema_only=True)
    #: "auto", "" for none, or a band; then a key of CODINGS and one of SCALES, or "auto".
    mask_band = Setting("auto", schema_only=True)
    coding = Setting("auto", schema_only=True)
    scale = Setting("auto", schema_only=True)
    probability = Setting(0.99)
    consecutive = Setting(6)
    penalty = Setting(20)
    layer = Setting("break_count")
    plotted_band = Setting("nir", schema_only=True)
    place: tuple[float, float] | None = Setting(None, schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.images = Connected()
        self.masks: RasterStack | None = None
        self.area: Table | None = None
        self.entries: list[Entry] = []
        self.observations: Observations | None = None
        self.analysis: ChangeAnalysis | None = None

        box = gui.vBox(self.controlArea, "Observations")
        self.band_sheet = add(box, Sheet("Use", "Band"), 1)
        self.band_sheet.setMinimumWidth(260)
        self.band_sheet.setSizePolicy(QSizePolicy.Ignored, QSizePolicy.Expanding)
        self.band_sheet.edited.connect(self._on_band)
        tip = "The band that marks clouds and shadows. Automatic finds it by its name or its codes."
        self.mask_choice = keyed_choice(box, self, "mask_band", _AUTOMATIC, tip, self._prepare, "Mask:")
        codings = _AUTOMATIC | {key: each.label for key, each in CODINGS.items()}
        self.codings = keyed_choice(
            box, self, "coding", codings, "Which mask values are clear.", self._prepare, "Codes:"
        )
        scales = _AUTOMATIC | {key: label for key, (label, _) in SCALES.items()}
        tip = "The range of valid values. Observations outside it are left out."
        self.scales = keyed_choice(box, self, "scale", scales, tip, self._prepare, "Scale:")
        box = gui.vBox(self.controlArea, "Breaks")
        tip = "How sure an observation must be to count as unusual. Lower values find more breaks, true and false."
        number(box, self, "probability", "Probability:", (0.5, 0.9999), tip, self._changed, step=0.005, decimals=4)
        tip = "How many unusual observations in a row make a break."
        number(box, self, "consecutive", "Observations in a row:", (1, 11), tip, self._changed)
        tip = "The lasso penalty. Higher values give simpler curves; 0 is least squares."
        number(box, self, "penalty", "Smoothing:", (0, 1000), tip, self._changed, step=5)
        self.add_file_controls(gui.vBox(self.controlArea, "Keep the analysis"))

        self.tabs = add(self.mainArea, QTabWidget(), 1)
        self.view, self.date_sheet = HistoryView(self), Sheet("Date", "Bands", "File or band")
        self.tabs.addTab(self.view, "Changes")
        self.tabs.addTab(self.date_sheet, "Dates")
        self.date_sheet.edited.connect(self._on_date)
        for worker in (self.view.reader, self.view.map.worker):
            worker.failed.connect(self.Error.data_error)
        self._prepare()

    def handleNewSignals(self) -> None:
        self._prepare()

    def _on_band(self, row: int, _column: int, ticked: bool) -> None:
        rows = [[Cell(ticked), name] if n == row else [use, name] for n, (use, name) in enumerate(self.band_sheet.rows)]
        self.band_sheet.show_rows(rows)
        self.bands = [str(name.value) for use, name in rows if use.value]
        self._prepare()

    def _on_date(self, row: int, _column: int, text: str) -> None:
        """Several dates, as pasted from a column, go to this row and those below it."""
        texts = text.split() if len(text.split()) > 1 and all(days_in(text.split())) else [text]
        self.dates = self.dates | dict(zip((entry.name for entry in self.entries[row:]), texts, strict=False))
        self._prepare()

    def _prepare(self) -> None:
        self.observations = None
        self.stop()
        if not cold.is_installed():
            self.Error.data_error(HOW_TO_INSTALL)
            return
        if not self.images.present:
            self._show_choices([], [])
            return
        images, masks, dates = Connected(self.images), self.masks, self.dates
        bands, mask, coding, scale = self.bands, self.mask_band, self.coding, self.scale

        def work(job: Job) -> _Series:
            stack, names = images.stack, list[str]()
            entries = date_entries(stack, masks)
            try:
                entries = date_entries(stack, masks, dates)
                series = find_series(entries)
                names = series.band_names
                # Choices that were made for other images have no effect.
                chosen = bands if set(bands or ()) <= set(names) else None
                masked = mask if mask in (*names, "") else "auto"
                return _Series(entries, names, choose_observations(series, chosen, masked, coding, scale, job))
            except InputError as error:
                return _Series(entries, names, error)

        self.run(work, self._on_prepared)

    def _on_prepared(self, series: _Series) -> None:
        self.observations = None if isinstance(series.observations, InputError) else series.observations
        self._show_choices(series.entries, series.names)
        if self.observations is None:
            self.Error.data_error(str(series.observations))
            if not series.names:
                self.tabs.setCurrentWidget(self.date_sheet)
        else:
            self._changed()

    def _show_choices(self, entries: list[Entry], names: list[str]) -> None:
        used = self.observations.names if self.observations else names if self.bands is None else self.bands
        self.band_sheet.show_rows([[Cell(name in used), Cell(name)] for name in names])
        self.mask_choice.offer(_AUTOMATIC | {"": "None"} | {name: name for name in names})
        self.entries, rows = entries, []
        tip = "Double-click to type a date, or paste a column of them. Without one, the image is left out."
        for name, day, bands, _ in entries:
            text = self.dates.get(name, iso(day) if day else "")
            is_wrong = not day or (name in self.dates and not days_in([text])[0])
            rows.append([Cell(text, True, tip=tip, wrong=is_wrong), Cell(str(len(bands))), Cell(name, wrong=is_wrong)])
        self.date_sheet.show_rows(rows)

    def _changed(self) -> None:
        if self.observations is not None:
            self.stop()
            self.commit.deferred()

    @gui.deferred
    def commit(self) -> None:
        if (observations := self.observations) is None:
            return
        # The last analysis may have taken hours, so it is kept until the next is done, and used if it fits.
        drafts = Path(self.folder.name).glob(f"*{SUFFIX}") if self.folder else ()
        options: dict[str, Any] = {
            name: getattr(self, name) for name in ("area", "probability", "consecutive", "penalty")
        }
        options["earlier"] = [*drafts, *filter(None, [self.path])]

        def make(folder: Path, job: Job) -> ChangeAnalysis:
            return detect_changes(observations, folder / f"draft{SUFFIX}", **options, progress=job)

        self.run_draft(make, self._show)

    def _show(self, analysis: ChangeAnalysis) -> None:
        self.analysis = analysis
        self._describe()
        self.tell(analysis.warnings)
        self.Outputs.rasters.send(analysis.rasters)
        self.Outputs.breaks.send(analysis.breaks)
        self.save_if_automatic()

    def _describe(self) -> None:
        self.view.show_result(self.observations, self.analysis)
        facts = describe_observations(self.observations) if self.observations else {}
        lines = [f"{name}: {text}" for name, text in facts.items() if name != "Bands"]
        if self.analysis is not None:
            lines.append(
                f"{self.analysis.counts['changed']:,} of {self.analysis.counts['fitted']:,} cells have a break."
            )
        self.view.label.setText("\n".join(lines) if self.images.present else "Connect a series of dated images.")

    def save(self) -> None:
        analysis, path = self.analysis, self.path
        self.run_saving((lambda _: analysis.save(path)) if analysis and path else None)

    def clear_results(self) -> None:
        self.analysis = None
        self._describe()

    def findings(self) -> Findings:
        if self.analysis is None:
            return {}
        chosen = {
            "Probability": str(self.probability),
            "Observations in a row": self.consecutive,
            "Smoothing": self.penalty,
        }
        return {
            "Change analysis": self.analysis.facts() | chosen,
            "Periods of the plotted cell": self.view.periods.frame,
        }

    def onDeleteWidget(self) -> None:
        self.view.shut_down()
        super().onDeleteWidget()
