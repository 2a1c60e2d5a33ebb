"""The Rasters widget."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from AnyQt.QtWidgets import QFileDialog, QListWidget, QListWidgetItem
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Output

from ...engine.errors import InputError
from ...geo.crs import describe_crs, unit_of
from ...geo.raster_files import RASTER_SUFFIXES, open_rasters
from ...geo.stack import Band, RasterStack
from ..common.base import Findings, ForestWidget, Job
from ..common.controls import button
from ..common.paths import Remembered, recall, remember
from ..common.sheet import Cell, Sheet
from ..common.views import TextLabel, add, tooltip
from .canvas import MapCanvas
from .entries import crs_entry

_EDITS = ("use", "name", "categorical")  # the first columns


class OWRasters(ForestWidget):
    name = "Rasters"
    description = "Open GeoTIFFs and other rasters as one stack of bands."
    icon = "icons/rasters.svg"
    priority = 20
    keywords = "geotiff, raster, image, bands, dem, climate, netcdf, vrt, gis"
    needs_kernels = ()
    preferred_size = (1000, 640)

    class Outputs:
        rasters = Output("Rasters", RasterStack)

    files: list[Remembered] = Setting([], schema_only=True)
    crs = Setting("", schema_only=True)
    #: By file and band, what was changed among _EDITS.
    edits: dict[str, dict[str, Any]] = Setting({}, schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.paths = [path for each in self.files if (path := recall(self, each))]
        self.opened, self.bands = RasterStack(), list[Band]()

        box = gui.vBox(self.controlArea, "Files and folders")
        self.listing = add(box, QListWidget(selectionMode=QListWidget.ExtendedSelection), 1)
        self.listing.setFixedWidth(260)
        first, second = gui.hBox(box), gui.hBox(box)
        button(first, "Add Files…", "Single or multiband rasters, or VRT mosaics.", self._add_files)
        button(first, "Add Folder…", "Every raster in a folder.", self._add_folder)
        button(second, "Remove", "Take the selected ones off the list.", self._remove)
        button(second, "Reload", "Open the files again.", self._load)
        crs_entry(gui.vBox(self.controlArea, "Coordinate system"), self, self._load)

        self.label = add(self.mainArea, TextLabel())
        self.sheet = add(
            self.mainArea, Sheet("Use", "Name", "Categorical", "Cell size", "Coordinate system", "File"), 2
        )
        self.sheet.edited.connect(self._on_edit)
        self.sheet.selectionModel().currentRowChanged.connect(lambda: self._preview())
        self.preview = add(self.mainArea, MapCanvas(axes=False), 3)
        self.preview.worker.failed.connect(self.Error.data_error)
        self._load()

    def open(self, paths: Sequence[Path]) -> None:
        self.paths = list(dict.fromkeys(paths))
        self.files = [remember(self, path) for path in self.paths]
        self.crs = self.crs if self.paths else ""
        self._load()

    def workflowEnvChanged(self, key: str, value: Any, oldvalue: Any) -> None:
        if key == "basedir":
            self.files = [remember(self, path) for path in self.paths]

    @property
    def _start(self) -> str:
        return str(self.paths[-1].parent if self.paths else Path.home())

    def _add_files(self) -> None:
        endings = " ".join(f"*{each}" for each in RASTER_SUFFIXES)
        if names := QFileDialog.getOpenFileNames(self, "Add", self._start, f"Rasters ({endings});;All files (*)")[0]:
            self.open([*self.paths, *map(Path, names)])

    def _add_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Add", self._start):
            self.open([*self.paths, Path(name)])

    def _remove(self) -> None:
        removed = {index.row() for index in self.listing.selectedIndexes()}
        self.open([path for row, path in enumerate(self.paths) if row not in removed])

    def _load(self) -> None:
        paths, crs = self.paths, self.crs
        self.listing.clear()
        for path in paths:
            QListWidgetItem(path.name, self.listing).setToolTip(tooltip(str(path)))
        if not paths:
            self.stop()
            return
        self.run(lambda job: open_rasters(paths, crs=crs, progress=job), self._on_opened)

    def _on_opened(self, opened: RasterStack) -> None:
        if len(opened) != len(self.opened):
            self.sheet.show_rows([])  # until they are described
        self.opened = opened
        self._apply()
        self._preview()

    def _on_edit(self, row: int, column: int, value: str | bool) -> None:
        key = _key(self.opened.bands[row])
        self.edits = self.edits | {key: self.edits.get(key, {}) | {_EDITS[column]: value}}
        self._apply()
        self._preview()

    def _apply(self) -> None:
        edits = [self.edits.get(_key(band), {}) for band in self.opened]
        self.bands = [
            replace(
                band,
                name=edit.get("name", "").strip() or band.name,
                categorical=edit.get("categorical", band.categorical),
            )
            for band, edit in zip(self.opened, edits, strict=True)
        ]
        used = [edit.get("use", True) for edit in edits]
        stack = RasterStack(band for band, is_used in zip(self.bands, used, strict=True) if is_used)
        names = iter(stack.names)
        self.bands = [
            replace(band, name=next(names)) if is_used else band for band, is_used in zip(self.bands, used, strict=True)
        ]
        bands = self.bands

        def describe(_job: Job) -> tuple[list[list[Cell]], str, list[str]]:
            return [_row(band, is_used) for band, is_used in zip(bands, used, strict=True)], *_describe(stack)

        self.run(describe, lambda told: self._send(stack, *told))

    def _send(self, stack: RasterStack, rows: list[list[Cell]], description: str, problems: list[str]) -> None:
        self.sheet.show_rows(rows)
        self.label.setText(description)
        is_unplaced = any(band.grid.crs is None for band in stack)
        self.tell(
            problems,
            ["Some rasters have no coordinate system. That of the other layers will be assumed."] * is_unplaced,
        )
        self.Outputs.rasters.send(stack or None)

    def _preview(self) -> None:
        row = max(self.sheet.currentIndex().row(), 0)
        self.preview.show_map(self.bands[row : row + 1])

    def clear_results(self) -> None:
        self.opened, self.bands = RasterStack(), []
        self.sheet.show_rows([])
        self.label.setText("" if self.paths else "Add raster files, or a folder of them.")
        self._preview()

    def findings(self) -> Findings:
        rows = [[cell.value for cell in row[1:]] for row in self.sheet.rows if row[0].value]
        bands = pd.DataFrame(rows, columns=self.sheet.model().headers[1:])
        return {"Rasters": self.label.text(), "Bands": bands} if rows else {}

    def onDeleteWidget(self) -> None:
        self.preview.shut_down()
        super().onDeleteWidget()


def _describe(stack: RasterStack) -> tuple[str, list[str]]:
    """Rasters that do not meet are still of use, as for training in one place and predicting in another."""
    try:
        grid = stack.grid()
    except InputError as error:
        return f"{len(stack):,} bands.", [str(error)]
    bands = "One band of" if len(stack) == 1 else f"{len(stack):,} bands meet in"
    return f"{bands} {grid.width:,} × {grid.height:,} cells: {grid.describe()}.", []


def _key(band: Band) -> str:
    return f"{band.source.files[0].name}: {band.name}"


def _row(band: Band, is_used: bool) -> list[Cell]:
    grid, file = band.grid, band.source.files[0]
    return [
        Cell(is_used),
        Cell(band.name, editable=True, tip="Double-click to rename. Models find their bands by name."),
        Cell(band.categorical, tip="Tick it if the values are codes of classes, such as soil types."),
        Cell(f"{grid.cell_size[0]:.6g} {unit_of(grid.crs)}", tip=f"{grid.width:,} × {grid.height:,} cells"),
        Cell(describe_crs(grid.crs), tip=grid.describe()),
        Cell(file.name, tip=str(file)),
    ]
