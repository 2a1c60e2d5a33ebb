"""The Segments widget."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyqtgraph as pg
from AnyQt.QtWidgets import QCheckBox
from Orange.data import Table
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Input, MultiInput, Output

from ...engine.errors import InputError
from ...engine.work import part
from ...geo.extraction import Extraction
from ...geo.segment_attributes import ATTRIBUTES
from ...geo.segment_preview import Preview, backdrop, preview
from ...geo.segmenting import MAKING, METHODS, Segmenter, choose_segmenter
from ...geo.segments import Segments, attribute_bands, find_segments, label_segments
from ...geo.stack import Band, RasterStack
from ...geo.warmup import MEASURING
from ...geo.writing import copy_map
from ..common.base import Findings, Job
from ..common.controls import number
from ..common.keyed_combo import keyed_choice
from ..common.plots import ACCENT, Plot
from ..common.views import FrameView, TextLabel, add, tooltip
from .canvas import MapCanvas
from .drafts import DraftWidget
from .latest import LatestTask
from .signals import Connected

_DRAFT = "segments.tif"
_TIPS = {
    "colour": "The segment's mean red, green and blue, or its grey.",
    "count": "Its size in cells.",
    "compactness": "1 for a disc; less for a long or ragged shape.",
    "rectangularity": "The share that it fills of the smallest rectangle around it, at any angle.",
    "mean": "Of the additional rasters, and of an image that segments are made from.",
    "std": "The texture of the additional rasters, and of an image that segments are made from.",
}


class _Found(NamedTuple):
    segments: Segments
    table: Table
    labelled: Extraction | InputError | None


class OWSegments(DraftWidget):
    name = "Segments"
    description = "Read or make image segments, measure them, and label them from training polygons."
    icon = "icons/segments.svg"
    priority = 110
    keywords = "segmentation, object based, obia, superpixels, slic, felzenszwalb, land cover, compactness"
    graph_name = "plot"
    needs_kernels = MEASURING
    preferred_size = (1080, 600)
    formats = {".tif": "GeoTIFF"}

    class Inputs:
        image = Input("Image", RasterStack, default=True)
        additional = MultiInput("Additional Rasters", RasterStack)
        samples = Input("Training Samples", Table)

    class Outputs:
        data = Output("Data", Table, default=True)
        rasters = Output("Rasters", RasterStack)
        segments = Output("All Segments", Table)

    #: A key of METHODS, and keys of ATTRIBUTES.
    method = Setting("auto", schema_only=True)
    attributes: list[str] = Setting(list(ATTRIBUTES))
    detail = Setting(10)
    segment_size = Setting(30)
    #: The row and the column that the preview is around; None for the middle.
    centre: tuple[int, int] | None = Setting(None, schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.image: RasterStack | None = None
        self.samples: Table | None = None
        self.additional, self._measured_from = Connected(), list[Any]()
        self.segmenter: Segmenter | None = None
        self.found: _Found | None = None
        #: What is in the folder: other attributes or samples need no new ids.
        self._draft: tuple[Segmenter, Band] | None = None

        box = gui.vBox(self.controlArea, "Segments")
        tip = "Automatic reads an image that is already segmented, and makes regions of any other."
        self.methods = keyed_choice(box, self, "method", METHODS, tip, self._choose)
        tip = "Higher values part segments at smaller differences in colour."
        number(box, self, "detail", "Detail:", (1, 20), tip, self._choose)
        tip = "The smallest region, or the usual superpixel."
        number(box, self, "segment_size", "Size (cells):", (1, 20_000), tip, self._choose, step=10)
        box = gui.vBox(self.controlArea, "Attributes")
        self.ticks = {key: add(box, QCheckBox(ATTRIBUTES[key], toolTip=tooltip(tip))) for key, tip in _TIPS.items()}
        for key, tick in self.ticks.items():
            tick.setChecked(key in self.attributes)
            tick.clicked.connect(self._on_tick)
        self.file_box = gui.vBox(self.controlArea, "Segment ids")
        self.add_file_controls(self.file_box)
        gui.rubber(self.controlArea)

        row = gui.hBox(self.mainArea)
        self.plot, side = add(row, Plot(), 1), gui.vBox(row)
        self.plot.plotItem.invertY(True)
        self.plot.plotItem.vb.setAspectLocked(True)
        self.plot.plotItem.setMouseEnabled(x=True, y=True)
        for axis in ("left", "bottom"):
            self.plot.plotItem.hideAxis(axis)
        side.setFixedWidth(270)
        self.map = add(side, MapCanvas(axes=False), 1)
        self.map.legend.setVisible(False)
        self.map.plotItem.layout.removeItem(self.map.legend)
        self.map.setToolTip("Click to preview another place.")
        self.map.clicked.connect(self._on_click)
        self.frame = pg.PlotCurveItem(pen=pg.mkPen(ACCENT, width=2))
        self.map.addItem(self.frame)
        self.label, self.facts = add(side, TextLabel()), add(side, FrameView(), 1)
        self.previewer = LatestTask(self)
        for worker in (self.previewer, self.map.worker):
            worker.failed.connect(self.Error.data_error)
        self._choose()

    @Inputs.image
    def set_image(self, image: RasterStack | None) -> None:
        self.image = image or None

    def handleNewSignals(self) -> None:
        before, self._measured_from = self._measured_from, [self.image, *self.additional]
        if before == self._measured_from and self.segmenter is not None:
            self.commit.deferred()
        else:
            self._choose()

    def _choose(self) -> None:
        image, settings = self.image, (self.method, self.detail, self.segment_size)
        self.segmenter = None
        self.previewer.cancel()
        self.plot.reset()
        self.frame.clear()
        self.stop()
        if image is None:
            self.map.show_map([])
        else:
            self.run(lambda job: choose_segmenter(image, *settings, job), self._on_chosen)

    def _on_chosen(self, segmenter: Segmenter) -> None:
        self.segmenter = segmenter
        colours, others = attribute_bands(segmenter, self.additional.stack)
        for key, bands in (("colour", colours), ("mean", others), ("std", others)):
            self.ticks[key].setEnabled(bool(bands))
        for control in (self.controls.detail, self.controls.segment_size):
            control.setEnabled(segmenter.method in MAKING)
        self.file_box.setEnabled(segmenter.method != "ids")
        self.map.show_map(backdrop(segmenter, self.additional.stack), ramp="Grey")
        self._preview()
        self.commit.deferred()

    def _on_tick(self) -> None:
        self.attributes = [key for key, tick in self.ticks.items() if tick.isChecked()]
        if self.segmenter is not None:
            self.stop()
            self.commit.deferred()

    def _on_click(self, x: float, y: float, _adding: bool) -> None:
        if self.segmenter is not None:
            grid = self.segmenter.image.grid()
            if (cell := int(grid.cell_at(np.array([x]), np.array([y]), self.map.crs)[0])) >= 0:
                self.centre = divmod(cell, grid.width)
                self._preview()

    def _preview(self) -> None:
        if (segmenter := self.segmenter) is not None:
            additional, centre = self.additional.stack, self.centre
            self.previewer.start(lambda _: preview(segmenter, additional, centre), self._show_preview)

    def _show_preview(self, shown: Preview) -> None:
        self.plot.reset()
        # Shrinking turns the pixels into floats, which need levels.
        self.plot.addItem(pg.ImageItem(shown.pixels, axisOrder="row-major", levels=(0, 255), autoDownsample=True))
        self.plot.frame((0, shown.pixels.shape[1]), (0, shown.pixels.shape[0]))
        self.frame.setData(*shown.outline)

    @gui.deferred
    def commit(self) -> None:
        if (segmenter := self.segmenter) is None:
            return
        additional, attributes, samples, known = self.additional.stack, self.attributes, self.samples, self.found
        ids = self._draft[1] if self._draft and self._draft[0] is segmenter else None

        def make(folder: Path, job: Job) -> _Found:
            options: dict[str, Any] = {"attributes": attributes, "ids": ids, "progress": part(job, 0, 0.9)}
            segments = known.segments if known else find_segments(segmenter, folder / _DRAFT, additional, **options)
            labelled: Extraction | InputError | None
            try:
                labelled = None if samples is None else label_segments(segments, samples, progress=part(job, 0.9, 1))
            except InputError as error:  # the segments are still good
                labelled = error
            return _Found(segments, known.table if known else segments.table(), labelled)

        self.label.setText("Measuring…")
        self.run_draft(make, lambda found: self._show(segmenter, found), again=ids is not None)

    def _show(self, segmenter: Segmenter, found: _Found) -> None:
        is_new, labelled = self.found is None, found.labelled
        self.found, self._draft = found, (segmenter, found.segments.source.band)
        self.label.setText("Connect training samples to label the segments." if labelled is None else "")
        self.facts.show_facts(self._facts(segmenter, found))
        self.Error.data_error(str(labelled), shown=isinstance(labelled, InputError))
        self.tell(found.segments.warnings + (labelled.warnings if isinstance(labelled, Extraction) else []))
        self.Outputs.data.send(labelled.table if isinstance(labelled, Extraction) else None)
        if is_new:
            self.Outputs.rasters.send(found.segments.rasters)
            self.Outputs.segments.send(found.table)
            self.save_if_automatic()

    @staticmethod
    def _facts(segmenter: Segmenter, found: _Found) -> dict[str, object]:
        facts = {
            "Method": METHODS[segmenter.method].split(maxsplit=1)[1].split(" (")[0],
            "Segments": len(found.segments),
            "Median cells": np.median(found.segments.source.counts),
            "Attributes": len(found.segments.rasters),
        }
        if isinstance(found.labelled, Extraction):
            table = found.labelled.table
            counts = np.bincount(table.Y.astype(int), minlength=len(table.domain.class_var.values))
            facts |= {f"Labelled {name}": n for name, n in zip(table.domain.class_var.values, counts, strict=True)}
        return facts

    def save(self) -> None:
        if self.found is None or self.path is None or self.segmenter is None or self.segmenter.method == "ids":
            self.run_saving(None)
            return
        ids, path = RasterStack([self.found.segments.source.band]), self.path
        inputs = [*self.segmenter.image.files, *self.additional.stack.files]
        self.run_saving(lambda job: copy_map(ids, Path(_DRAFT).stem, path, inputs, job))

    def clear_results(self) -> None:
        self.found = None
        self.facts.show_frame(None)
        self.label.setText("Connect an image." if self.image is None else "")

    def findings(self) -> Findings:
        if self.found is None or self.segmenter is None:
            return {}
        making = {"Detail": self.detail, "Size": self.segment_size} if self.segmenter.method in MAKING else {}
        names = ", ".join(self.found.segments.rasters.names)
        return {"Segments": self._facts(self.segmenter, self.found) | making, "Attributes": names}

    def onDeleteWidget(self) -> None:
        self.map.shut_down()
        self.previewer.shut_down()
        super().onDeleteWidget()
