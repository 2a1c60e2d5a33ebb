"""The Extract Variables widget."""

import numpy as np
import pandas as pd
from Orange.data import Table
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Input, MultiInput, Output

from ...engine.errors import listed
from ...geo import dated
from ...geo.extraction import Extraction, extract
from ...geo.marks import describe_origin
from ...geo.stack import RasterStack
from ...geo.warmup import MEASURING
from ...learners.matching import kind_of
from ...learners.tables import value_ranges
from ..common.base import Findings, ForestWidget, Job
from ..common.controls import choice, number, switch
from ..common.keyed_combo import keyed_choice
from ..common.views import FrameView, TextLabel, add
from .entries import cell_size_entry
from .signals import Connected, all_sent

POLYGONS = {"Automatic": "auto", "A row for each cell": "cells", "Mean and majority": "summary"}
DROPS = {"With no raster value": "empty", "With any value missing": "incomplete", "None": "none"}


class OWExtractVariables(ForestWidget):
    name = "Extract Variables"
    description = "Sample rasters and measure distances at features, to get a table to learn from."
    icon = "icons/extract.svg"
    priority = 30
    keywords = "sample, zonal, drill, distance, training samples, raster values"
    needs_kernels = MEASURING
    preferred_size = (980, 480)

    class Inputs:
        features = Input("Features", Table, default=True)
        rasters = MultiInput("Rasters", RasterStack)
        distances = MultiInput("Distance To", Table)

    class Outputs:
        data = Output("Data", Table)

    fields = Setting(False)
    coordinates = Setting(False, schema_only=True)
    polygons = Setting("Automatic")
    cell_size = Setting(0.0, schema_only=True)
    most_per_class = Setting(1000)
    drop = Setting("With no raster value")
    date_field = Setting("", schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.features: Table | None = None
        self.rasters, self.distances = Connected(), Connected()

        box = gui.vBox(self.controlArea, "Further predictors")
        tip = "A map would need a raster for each. Without rasters, the fields are always used."
        switch(box, self, "fields", "The features' own fields", tip, self._extract)
        tip = "They let a model learn where values are high, but tell it nothing about other places."
        switch(box, self, "coordinates", "Coordinates", tip, self._extract)
        box = gui.vBox(self.controlArea, "Polygons")
        tip = "Automatic gives a row for each cell if the target has classes and only rasters predict it."
        choice(box, self, "polygons", list(POLYGONS), tip, self._extract)
        cell_size_entry(box, self, self._extract)
        tip = "The most cells of one class, spread evenly over its polygons. 0 takes all."
        options = {"step": 100, "controlWidth": 110}
        spin = number(box, self, "most_per_class", "Samples per class:", (0, 10**7), tip, self._extract, **options)
        spin.setSpecialValueText("All")
        tip = "Keep every row if you will predict for these features."
        choice(gui.vBox(self.controlArea, "Leave out rows"), self, "drop", list(DROPS), tip, self._extract)
        self.date_box = gui.vBox(self.controlArea, "Date field")
        tip = "Each sample takes the period that holds its date."
        self.date_fields = keyed_choice(self.date_box, self, "date_field", {}, tip, self._extract)
        self.date_box.hide()
        gui.rubber(self.controlArea)

        self.label = add(self.mainArea, TextLabel())
        self.view = add(self.mainArea, FrameView(), 1)
        self.clear_results()

    def handleNewSignals(self) -> None:
        is_dated = self.features is not None and dated.span_of(self.rasters.stack) is not None
        names = dated.date_fields(self.features) if is_dated else ()
        self.date_fields.offer({"": "Automatic"} | {name: name for name in names})
        self.date_box.setVisible(is_dated)
        self._extract()

    def _extract(self) -> None:
        features, stack, distances = self.features, self.rasters.stack, self.distances.present
        self.controls.fields.setEnabled(bool(self.rasters))
        if features is None or not all_sent(self.rasters, self.distances):
            self.stop()
            return
        options = {
            "polygons": POLYGONS[self.polygons],
            "cell_size": self.cell_size or None,
            "most_per_class": self.most_per_class,
            "fields": self.fields or not len(stack),
            "coordinates": self.coordinates,
            "drop": DROPS[self.drop],
            "date_field": self.date_fields.key or None,
        }

        def work(job: Job) -> tuple[Extraction, pd.DataFrame]:
            found = extract(features, stack, distances, **options, progress=job)
            return found, _describe(found.table)

        self.run(work, lambda result: self._show(*result))

    def _show(self, found: Extraction, variables: pd.DataFrame) -> None:
        target = found.table.domain.class_vars
        told = f"The target is {listed(each.name for each in target)}." if target else "There is no target."
        self.label.setText(f"{len(found.table):,} rows from {len(np.unique(found.features)):,} features. {told}")
        self.view.show_frame(variables)
        self.tell(found.warnings, found.notes)
        self.Outputs.data.send(found.table)

    def clear_results(self) -> None:
        is_ready = self.features is not None and all_sent(self.rasters, self.distances)
        self.label.setText(
            "" if is_ready else "Waiting for features, and for rasters or layers to measure distances to."
        )
        self.view.show_frame(None)

    def findings(self) -> Findings:
        if self.view.frame.empty:
            return {}
        remarks = [str(message) for group in (self.Warning, self.Information) for message in group.active]
        return {"Rows": " ".join([self.label.text(), *remarks]), "Predictors": self.view.frame}


def _describe(table: Table) -> pd.DataFrame:
    variables = table.domain.attributes
    lowest, highest = np.where(
        [each.is_continuous and not each.is_time for each in variables], value_ranges(table.X), np.nan
    )
    return pd.DataFrame(
        {
            "Predictor": [each.name for each in variables],
            "Type": [f"{len(each.values):,} categories" if each.is_discrete else kind_of(each) for each in variables],
            "From": [describe_origin(each) or "the features" for each in variables],
            "Missing": np.isnan(table.X).sum(axis=0),
            "Lowest": lowest,
            "Highest": highest,
        }
    )
