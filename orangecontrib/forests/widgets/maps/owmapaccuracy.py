"""The Map Accuracy widget."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyqtgraph as pg
from AnyQt.QtWidgets import QTabWidget
from Orange.data import Table
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Input, Output

from ...analysis.frames import as_table
from ...engine.errors import InputError
from ...engine.work import part
from ...geo.accuracy import Assessment, assess, reference_fields
from ...geo.accuracy_sample import REFERENCE, Census, allocate, draw_sample, expected_margin, take_census
from ...geo.stack import RasterStack
from ..common.base import Findings, ForestWidget, Job
from ..common.controls import number
from ..common.keyed_combo import keyed_choice
from ..common.plots import MAIN, NEUTRAL, Plot
from ..common.views import FrameView, TextLabel, add
from . import signals  # noqa: F401  (how a stack shows in the status bar)


class _Found(NamedTuple):
    census: Census
    sample: Table
    assessment: Assessment | InputError | None


class OWMapAccuracy(ForestWidget):
    name = "Map Accuracy"
    description = "Draw a random sample of a class map, and estimate its accuracy and true areas from the labels."
    icon = "icons/map_accuracy.svg"
    priority = 130
    keywords = "accuracy assessment, olofsson, area estimation, stratified sample, user, producer, error matrix"
    graph_name = "plot"
    needs_kernels = ()
    preferred_size = (1060, 580)

    class Inputs:
        rasters = Input("Map", RasterStack)
        labelled = Input("Labelled Sample", Table)

    class Outputs:
        sample = Output("Sample", Table, default=True)
        accuracy = Output("Accuracy", Table)
        matrix = Output("Error Matrix", Table)

    #: Names; empty ones are chosen automatically.
    layer = Setting("", schema_only=True)
    reference = Setting("", schema_only=True)
    n_points = Setting(500)
    least = Setting(50)
    seed = Setting(0)
    confidence = Setting(95)

    def __init__(self) -> None:
        super().__init__()
        self.rasters: RasterStack | None = None
        self.labelled: Table | None = None
        self.census: Census | None = None
        self.sample: Table | None = None
        self.assessment: Assessment | None = None

        box = gui.vBox(self.controlArea, "Map")
        self.layers = keyed_choice(box, self, "layer", {}, "The band with the classes.", self._restart)
        box = gui.vBox(self.controlArea, "Sample to label")
        number(
            box, self, "n_points", "Points:", (2, 100_000), "Shared among the classes by area.", self._redraw, step=50
        )
        tip = "Rare classes need this many for a usable estimate. The estimates are weighted to make up for it."
        number(box, self, "least", "At least per class:", (2, 10_000), tip, self._redraw, step=10)
        number(box, self, "seed", "Seed:", (0, 999_999), "The same seed gives the same points.", self._redraw)
        box = gui.vBox(self.controlArea, "Labelled sample")
        tip = "The field with each point's true class, as a name or a cell value."
        self.fields = keyed_choice(box, self, "reference", {"": "Automatic"}, tip, self._refresh, "True class:")
        number(box, self, "confidence", "Confidence (%):", (50, 99), "Of the ± intervals.", self._refresh)
        gui.rubber(self.controlArea)

        self.label = add(self.mainArea, TextLabel())
        self.table = add(self.mainArea, FrameView(most_rows=8))
        self.tabs = add(self.mainArea, QTabWidget(), 1)
        self.plot, self.counts, self.shares = Plot(), FrameView(), FrameView()
        self.plot.plotItem.invertY(True)
        for title, view in (
            ("Areas", self.plot),
            ("Error matrix: points", self.counts),
            ("Error matrix: area", self.shares),
        ):
            self.tabs.addTab(view, title)
        self.clear_results()

    @Inputs.rasters
    def set_rasters(self, rasters: RasterStack | None) -> None:
        self.rasters, self.census, self.sample = rasters or None, None, None
        self.layers.offer(
            {band.name: band.name for band in sorted(rasters or (), key=lambda each: not each.categorical)}
        )

    @Inputs.labelled
    def set_labelled(self, labelled: Table | None) -> None:
        self.labelled = labelled
        names = [] if labelled is None else reference_fields(labelled)
        self.fields.offer({"": "Automatic"} | {name: name for name in names})

    def handleNewSignals(self) -> None:
        self._refresh()

    def _restart(self) -> None:
        self.census = None
        self._redraw()

    def _redraw(self) -> None:
        self.sample = None
        self._refresh()

    def _refresh(self) -> None:
        if self.rasters is None:
            self.stop()
            return
        band, counted, drawn, labelled = self.rasters[self.layers.key], self.census, self.sample, self.labelled
        design, field, confidence = (self.n_points, self.least, self.seed), self.fields.key, self.confidence / 100

        def work(job: Job) -> _Found:
            census = counted or take_census(band, progress=part(job, 0, 0.4))
            sample = draw_sample(census, *design, progress=part(job, 0.4, 0.9)) if drawn is None else drawn
            try:
                found = None if labelled is None else assess(census, labelled, field, confidence, part(job, 0.9, 1))
            except InputError as error:  # the sample is still needed
                return _Found(census, sample, error)
            return _Found(census, sample, found)

        self.run(work, self._show)

    def _show(self, result: _Found) -> None:
        census, is_new = result.census, result.sample is not self.sample
        self.census, self.sample = census, result.sample
        self.assessment = found = result.assessment if isinstance(result.assessment, Assessment) else None
        self.Error.data_error(str(result.assessment), shown=isinstance(result.assessment, InputError))
        if found is None:
            sizes = allocate(census, self.n_points, self.least)
            frame = pd.DataFrame({"Mapped area": census.areas, "Points": sizes}, pd.Index(census.labels, name="Class"))
            self.label.setText(
                f"{len(result.sample):,} points to label: save Sample, write each point's true class in '{REFERENCE}', "
                f"and connect that file. At 80% accuracy they give ± {expected_margin(census, sizes):.1%} overall. "
                f"Areas are in {census.unit}."
            )
            self.tell()
        else:
            frame = found.classes
            self.label.setText(
                f"Overall accuracy {found.overall:.1%} ± {found.overall_margin:.1%}, from {frame['Points'].sum():,} "
                f"points. Intervals are at {self.confidence}% confidence, and areas in {census.unit}."
            )
            self.tell(found.warnings, found.notes)
        self._show_tables(frame, found)
        self._draw(frame, census.unit)
        if is_new:
            self.Outputs.sample.send(result.sample)
        self.Outputs.accuracy.send(None if found is None else as_table(frame, "Map accuracy"))
        self.Outputs.matrix.send(None if found is None else as_table(found.shares, "Error matrix"))

    def _show_tables(self, frame: pd.DataFrame | None, found: Assessment | None) -> None:
        self.table.show_frame(frame if found is None else found.summary())
        self.counts.show_frame(found and found.counts)
        self.shares.show_frame(found and found.shares)
        for tab in (1, 2):
            self.tabs.setTabEnabled(tab, found is not None)

    def _draw(self, frame: pd.DataFrame, unit: str) -> None:
        places, reach = np.arange(len(frame)), [[0], frame["Mapped area"]]
        colours = {"Mapped area": NEUTRAL, "Adjusted area": MAIN} if "Area ±" in frame else {"Mapped area": NEUTRAL}
        self.plot.reset()
        for shift, (name, colour) in zip((-0.19, 0.19) if len(colours) > 1 else [0], colours.items(), strict=True):
            areas = frame[name].to_numpy()
            self.plot.addItem(
                pg.BarGraphItem(x0=0, width=areas, y=places + shift, height=0.36, brush=colour, pen=pg.mkPen(None))
            )
        if len(colours) > 1:
            margins = frame["Area ±"].to_numpy()
            left = np.minimum(margins, areas)
            self.plot.addItem(
                pg.ErrorBarItem(x=areas, y=places + shift, left=left, right=margins, beam=0.18, pen=self.plot.ink)
            )
            reach.append(areas + margins)
        self.plot.label_axes(f"Area ({unit})")
        self.plot.name_ticks("left", list(frame.index))
        self.plot.show_legend(colours)
        self.plot.frame_data(np.concatenate(reach), [-0.5, len(frame) - 0.5])

    def clear_results(self) -> None:
        self.census = self.sample = self.assessment = None
        self.label.setText("Connect a class map." if self.rasters is None else "")
        self._show_tables(None, None)
        self.plot.reset()

    def findings(self) -> Findings:
        if self.census is None:
            return {}
        found, told = self.assessment, {"Map accuracy": self.label.text(), "Classes": self.table.frame}
        if found is None:
            return told
        told["Map accuracy"] = " ".join([self.label.text(), *found.warnings, *found.notes])
        return told | {"Error matrix: points": found.counts, "Error matrix: shares of the area": found.shares}
