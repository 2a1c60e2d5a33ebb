"""The Predict Map widget."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from AnyQt.QtCore import Qt
from Orange.base import Model
from Orange.data import Table, Variable
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Input, MultiInput, Output

from ...analysis.thresholds import has_two_classes
from ...cluster import Connection, on_spark
from ...engine.warmup import ANALYSIS
from ...geo import dated
from ...geo.crs import unit_of
from ...geo.dated_maps import predict_dated_maps
from ...geo.distances import DistanceLayer
from ...geo.features import distance_names, files_of
from ...geo.feeds import Layer, inputs_of
from ...geo.mapping import MapResult
from ...geo.stack import RasterStack
from ...geo.warmup import MEASURING
from ...geo.writing import copy_map
from ...learners.model import EnsembleModel
from ...learners.presence import presence_class
from ..common.base import Findings, Job
from ..common.controls import button, interval, switch, threshold
from ..common.sheet import Sheet
from ..common.views import TextLabel, add, tooltip
from .drafts import DraftWidget
from .entries import cell_size_entry
from .feed_sheet import CONSTANT, HEADERS, feed_rows, typical_value
from .signals import Connected, all_sent

_DRAFT = "map.tif"


class OWPredictMap(DraftWidget):
    name = "Predict Map"
    description = "Apply a model to every cell of the rasters, and write a GeoTIFF."
    icon = "icons/predict_map.svg"
    priority = 60
    needs_kernels = (*ANALYSIS, *MEASURING)
    keywords = "prediction surface, raster, geotiff, classify, applicability, uncertainty, scenario"
    preferred_size = (1020, 560)
    formats = {".tif": "GeoTIFF"}

    class Inputs:
        model = Input("Model", Model)
        rasters = MultiInput("Rasters", RasterStack)
        distances = MultiInput("Distance To", Table, default=True)
        area = Input("Area of Interest", Table)
        training = Input("Training Data", Table)
        spark = Input("Spark", Connection, auto_summary=False)

    class Outputs:
        rasters = Output("Rasters", RasterStack)

    #: By variable: the layer that was chosen for it, and the value that it is held at.
    chosen: dict[str, str] = Setting({}, schema_only=True)
    constants: dict[str, str] = Setting({}, schema_only=True)
    cell_size = Setting(0.0, schema_only=True)
    dates = Setting("", schema_only=True)
    probabilities = Setting(False)
    intervals = Setting(False)
    coverage = Setting(90.0)
    applicability = Setting(False)
    threshold = Setting(0.0, schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.model = self.area = self.training = None
        self.spark: Connection | None = None
        self.rasters, self.distances = Connected(), Connected()
        self.result: MapResult | None = None
        self._inputs: list[Variable] = []

        box = gui.vBox(self.controlArea, "Map")
        cell_size_entry(box, self, self._changed)
        threshold(box, self, self._changed)
        self.dates_box = gui.vBox(box)
        tip = tooltip("One map for each, such as 2010-07-01, 2020-07-01.")
        gui.lineEdit(
            self.dates_box, self, "dates", "Dates:", orientation=Qt.Horizontal, callback=self._changed, tooltip=tip
        )
        box = gui.vBox(self.controlArea, "Further layers")
        switch(box, self, "probabilities", "Probabilities of all classes", "A band for each class.", self._changed)
        self.interval_box = interval(box, self, "intervals", "coverage", self._changed)
        tip = "Where to trust the map: how unlike the training rows each cell is, and what is out of range."
        switch(box, self, "applicability", "Area of applicability", tip, self._changed)
        self.add_file_controls(gui.vBox(self.controlArea, "File"))
        gui.rubber(self.controlArea)

        self.label = add(self.mainArea, TextLabel())
        self.sheet = add(self.mainArea, Sheet(*HEADERS), 1)
        self.sheet.edited.connect(self._on_edit)
        row = gui.hBox(self.mainArea)
        button(row, "Match by Name", "Forget the chosen layers and constants.", lambda: self._match({}))
        button(row, "Match in Order", "For another scene whose bands have other names.", self._match_in_order)
        gui.rubber(row)
        self.handleNewSignals()

    def handleNewSignals(self) -> None:
        self._changed()

    def _layers(self) -> list[Layer]:
        """Only their names are needed here, and reading shapes takes time."""
        names = distance_names(table.name for table in self.distances.present)
        return [*self.rasters.stack, *(DistanceLayer(name, np.zeros(0), None) for name in names)]

    def _in_force(self) -> tuple[dict[str, str], dict[str, str]]:
        """Choices for other models and other layers are kept, but have no effect."""
        wanted, offered = {each.name for each in self._inputs}, {layer.name for layer in self._layers()}
        chosen = {name: layer for name, layer in self.chosen.items() if name in wanted and layer in offered}
        return chosen, {name: value for name, value in self.constants.items() if name in wanted}

    def _on_edit(self, row: int, column: int, value: str) -> None:
        variable = self._inputs[row]
        chosen = {name: layer for name, layer in self.chosen.items() if name != variable.name}
        constants = {name: held for name, held in self.constants.items() if name != variable.name}
        if HEADERS[column] == "Constant" or value == CONSTANT:
            constants[variable.name] = value if HEADERS[column] == "Constant" else typical_value(self.model, variable)
        else:
            chosen[variable.name] = value
        self._match(chosen, constants)

    def _match_in_order(self) -> None:
        free = [each.name for each in self._inputs if each.name not in self.constants]
        self._match(dict(zip(free, (layer.name for layer in self._layers()), strict=False)), self.constants)

    def _match(self, chosen: dict[str, str], constants: dict[str, str] | None = None) -> None:
        self.chosen, self.constants = chosen, constants or {}
        self._changed()

    def _changed(self) -> None:
        model, layers = self.model, self._layers()
        self._inputs = [] if model is None else inputs_of(model, [layer.name for layer in layers])
        self.sheet.show_rows(feed_rows(self._inputs, layers, *self._in_force()))
        targets: tuple[Variable, ...] = () if model is None else model.domain.class_vars
        self.controls.probabilities.setEnabled(
            any(each.is_discrete for each in targets) and presence_class(model) is None
        )
        self.controls.threshold.setEnabled(model is not None and has_two_classes(model))
        self.interval_box.setEnabled(isinstance(model, EnsembleModel) and model.domain.has_continuous_class)
        self.dates_box.setVisible(dated.span_of(self.rasters.stack) is not None)
        self.stop()
        self.commit.deferred()

    def _is_ready(self) -> bool:
        return self.model is not None and all_sent(self.rasters, self.distances)

    @gui.deferred
    def commit(self) -> None:
        self.stop()
        if not self._is_ready():
            return
        model, stack, distances = self.model, self.rasters.stack, self.distances.present
        chosen, constants = self._in_force()
        options: dict[str, Any] = {
            "chosen": chosen,
            "constants": constants,
            "cell_size": self.cell_size or None,
            "area": self.area,
            "dates": self.dates,
            "interval": self.coverage / 100 if self.intervals and self.interval_box.isEnabled() else None,
            "probabilities": self.probabilities,
            "applicability": self.applicability,
            "threshold": self.threshold if self.threshold and self.controls.threshold.isEnabled() else None,
            "training": self.training,
            "run_windows": None if self.spark is None else on_spark(self.spark),
        }

        def make(folder: Path, job: Job) -> MapResult:
            return predict_dated_maps(model, stack, folder / _DRAFT, distances, **options, progress=job)

        self.label.setText("Predicting…")
        self.run_draft(make, self._show)

    def _show(self, result: MapResult) -> None:
        self.result, grid = result, result.rasters.bands[0].grid
        size = f"{grid.width:,} × {grid.height:,} cells of {grid.cell_size[0]:.6g} {unit_of(grid.crs)}"
        self.label.setText("\n".join([f"{size}; {result.n_cells:,} predictions.", *result.notes]))
        self.tell(result.warnings)
        self.Outputs.rasters.send(result.rasters)
        self.save_if_automatic()

    def save(self) -> None:
        if self.result is None or self.path is None:
            self.run_saving(None)
            return
        result, path, tables = self.result, self.path, [*self.distances.present, self.area]
        inputs = [
            *self.rasters.stack.files,
            *(file for table in tables if table is not None for file in files_of(table)),
        ]
        self.run_saving(lambda job: copy_map(result.rasters, Path(_DRAFT).stem, path, inputs, job))

    def clear_results(self) -> None:
        self.discard_draft()
        self.result = None
        self.label.setText("" if self._is_ready() else "Waiting for a model and rasters.")

    def findings(self) -> Findings:
        if self.result is None:
            return {}
        variables = pd.DataFrame([[cell.value for cell in row] for row in self.sheet.rows], columns=HEADERS)
        told = " ".join([*self.label.text().splitlines(), *self.result.warnings])
        return {"Map": told, "Layers": ", ".join(self.result.rasters.names), "Variables": variables}
