"""The Features widget."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import shapely
from AnyQt.QtWidgets import QComboBox, QFileDialog, QFormLayout, QWidget
from Orange.data import Table, Variable
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Input, Output

from ...engine.errors import InputError
from ...geo.columns import texts_of
from ...geo.crs import describe_extent
from ...geo.feature_files import TABLE_SUFFIXES, VECTOR_SUFFIXES, is_table, list_layers, read_layer
from ...geo.features import Shapes, locate, own_fields, shapes_of
from ...geo.fields import assign_fields, default_roles
from ...learners.matching import columns_of, kind_of
from ...learners.reading import naming_file
from ...learners.table_files import default_sheet
from ..common.base import Findings, Job
from ..common.controls import DECIMAL_MARKS, button, decimal_mark, fill_combo
from ..common.file_widgets import FileWidget
from ..common.sheet import Cell, Sheet
from ..common.views import TextLabel, add, tooltip
from .entries import crs_entry

ROLES = ("predictor", "target", "meta")
AUTOMATIC = "(automatic)"


@dataclass
class _Loaded:
    """As far as loading got, so that the controls that could mend a failure have something to offer."""

    key: Any = None  # what `raw` was read from
    layers: list[str] = field(default_factory=list)
    layer: str | None = None
    raw: Table | None = None
    located: Table | None = None
    table: Table | None = None
    shapes: Shapes | None = None
    description: str = ""
    error: str = ""


class OWFeatures(FileWidget):
    name = "Features"
    description = "Read points, lines or polygons from a GIS file, or from a table with coordinates."
    icon = "icons/features.svg"
    priority = 10
    keywords = "shapefile, geopackage, geojson, geodatabase, vector, points, polygons, gis, training samples"
    needs_kernels = ()
    preferred_size = (920, 520)

    class Inputs:
        data = Input("Data", Table)

    class Outputs:
        features = Output("Features", Table)

    layer = Setting("", schema_only=True)
    crs = Setting("", schema_only=True)
    decimal = Setting("Automatic", schema_only=True)
    #: A table's coordinate columns; empty if they are found by name.
    x_column = Setting("", schema_only=True)
    y_column = Setting("", schema_only=True)
    #: By field, where they differ from the default: one of ROLES, and "numeric" or "categorical".
    roles: dict[str, str] = Setting({}, schema_only=True)
    kinds: dict[str, str] = Setting({}, schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.data: Table | None = None
        self.loaded = _Loaded()
        self._fields: list[Variable] = []

        self.file_box = box = gui.vBox(self.controlArea, "File")
        self.add_path_box(box, "Open…", self._browse, "No file chosen")
        self.layers = add(box, QComboBox(toolTip=tooltip("The layer, or the sheet.")))
        self.layers.textActivated.connect(lambda text: self._choose("layer", text))
        self.decimal_box = gui.vBox(box)
        decimal_mark(self.decimal_box, self, self.reload)
        button(box, "Reload", "Read the file again.", self.reload)
        self.columns_box = gui.vBox(self.controlArea, "Coordinate columns")
        form = QFormLayout(add(self.columns_box, QWidget()))
        form.setContentsMargins(0, 0, 0, 0)
        self.columns = {"x_column": QComboBox(), "y_column": QComboBox()}
        for (setting, combo), label in zip(self.columns.items(), ("x or longitude:", "y or latitude:"), strict=True):
            form.addRow(label, combo)
            combo.textActivated.connect(lambda text, setting=setting: self._choose(setting, text))
        crs_entry(gui.vBox(self.controlArea, "Coordinate system"), self, self._load).setMinimumWidth(260)
        gui.rubber(self.controlArea)

        self.label = add(self.mainArea, TextLabel())
        self.sheet = add(self.mainArea, Sheet("Field", "Type", "Role", "First values"), 1)
        self.sheet.edited.connect(self._on_edit)
        self._load()

    @Inputs.data
    def set_data(self, data: Table | None) -> None:
        self.data = data
        self.reload()

    def open(self, path: Path) -> None:
        if path != self.path:  # a system that was right for another file would misplace this one
            self.layer = self.crs = self.x_column = self.y_column = ""
            self.decimal = "Automatic"
        self.use_path(path)
        self.reload()

    def reload(self) -> None:
        self.loaded = _Loaded()
        self._load()

    def _browse(self) -> None:
        endings = " ".join(f"*{each}" for each in (*VECTOR_SUFFIXES, ".gdbtable", *TABLE_SUFFIXES))
        start, kinds = str(self.path or self.start_folder), f"Features ({endings});;All files (*)"
        if name := QFileDialog.getOpenFileName(self, "Open", start, kinds)[0]:
            self.open(Path(name))

    def _choose(self, setting: str, text: str) -> None:
        setattr(self, setting, "" if text == AUTOMATIC else text)
        self._load()

    def _on_edit(self, row: int, column: int, value: str) -> None:
        name = self._fields[row].name
        if column == 1:
            self.kinds = self.kinds | {name: value}
        else:
            targets = [
                each.name
                for each, cells in zip(self._fields, self.sheet.rows, strict=True)
                if cells[2].value == "target"
            ]
            self.roles = self.roles | dict.fromkeys(targets if value == "target" else (), "meta") | {name: value}
        self._load()

    def _load(self) -> None:
        self.file_box.setEnabled(self.data is None)
        if self.data is None and self.path is None:
            self.stop()
            return
        data, path, earlier, layer, crs = self.data, self.path, self.loaded, self.layer, self.crs
        x, y, roles, kinds = self.x_column or None, self.y_column or None, self.roles, self.kinds
        decimal, metas = DECIMAL_MARKS.get(self.decimal), {name for name, role in roles.items() if role == "meta"}

        def work(job: Job) -> _Loaded:
            found = _Loaded(raw=data)
            try:
                if data is None and path is not None:
                    found.layers = earlier.layers or list_layers(path)
                    found.layer = layer if layer in found.layers else _default_layer(path, found.layers)
                    found.key = path, found.layer, (kinds, metas) if is_table(path) else crs
                    if earlier.key == found.key and earlier.table is not None:
                        found.raw = earlier.raw
                    else:
                        _read(found, path, crs, decimal, kinds, metas)
                job(0.5)
                found.located = (
                    found.raw if path and data is None and not is_table(path) else locate(found.raw, crs, x, y)
                )
                if not found.error:
                    _assign(found, roles, kinds)
            except InputError as error:
                found.error = found.error or str(error)
            return found

        self.run(work, self._show)

    def _show(self, found: _Loaded) -> None:
        self._fill(found)
        self.Error.data_error(found.error, shown=bool(found.error))
        unplaced = found.shapes is not None and found.shapes.crs is None
        n_lost = 0 if found.shapes is None else int(shapely.is_missing(found.shapes.shapes).sum())
        self.tell(
            [f"Rows with no shape or coordinates: {n_lost:,}."] * bool(n_lost),
            ["No coordinate system is given. That of the rasters will be assumed."] * unplaced,
        )
        self.Outputs.features.send(found.table)

    def _fill(self, found: _Loaded) -> None:
        self.loaded = found
        fill_combo(self.layers, found.layers, found.layers.index(found.layer) if found.layer else -1)
        self.decimal_box.setVisible(self.path is not None and is_table(self.path))
        self.layers.setVisible(len(found.layers) > 1)
        has_columns = found.raw is not None and found.raw is not found.located
        self.columns_box.setVisible(has_columns)
        names = (
            [AUTOMATIC, *(column.name for column in columns_of(found.raw.domain))]
            if found.raw is not None and has_columns
            else []
        )
        for setting, combo in self.columns.items():
            fill_combo(combo, names, names.index(getattr(self, setting)) if getattr(self, setting) in names else 0)
        is_idle = self.data is None and self.path is None
        self.label.setText("Open a file, or connect a table that has coordinates." if is_idle else found.description)
        self._fields = [] if found.located is None else own_fields(found.located)
        self.sheet.show_rows([] if found.located is None else self._rows(found.located, found.table))

    def _rows(self, located: Table, table: Table | None) -> list[list[Cell]]:
        roles, head, rows = default_roles(located) | self.roles, located[:200], []
        if table is not None:
            roles = {
                v.name: role
                for role, group in zip(
                    ROLES, (table.domain.attributes, table.domain.class_vars, table.domain.metas), strict=True
                )
                for v in group
            }
        for each in self._fields:
            kind = self.kinds.get(each.name, kind_of(each)) if table is None else kind_of(table.domain[each.name])
            kinds = list(dict.fromkeys([kind_of(each), "numeric", "categorical"]))
            examples = ", ".join(text[:40] for text in pd.unique(texts_of(head, each))[:8] if text)
            tip = "The target is what a model learns. Metas, such as ids and coordinates, are only carried along."
            rows.append(
                [
                    Cell(each.name),
                    Cell(kind, options=kinds),
                    Cell(roles[each.name], options=ROLES, tip=tip),
                    Cell(examples),
                ]
            )
        return rows

    def clear_results(self) -> None:
        self._fill(_Loaded())

    def findings(self) -> Findings:
        if self.loaded.table is None:
            return {}
        fields = pd.DataFrame(
            [[cell.value for cell in row[:3]] for row in self.sheet.rows], columns=["Field", "Type", "Role"]
        )
        return {self.loaded.table.name or "Features": self.loaded.description, "Fields": fields}


def _default_layer(path: Path, layers: list[str]) -> str | None:
    if len(layers) > 1 and is_table(path):
        with naming_file(path), pd.ExcelFile(path) as book:
            return default_sheet(book)
    return next(iter(layers), None)


def _read(found: _Loaded, path: Path, crs: str, decimal: str | None, kinds: dict[str, str], metas: set[str]) -> None:
    """A column that is refused is still listed, so that it can be made categorical or a meta."""
    categorical, numeric = ([name for name in kinds if kinds[name] == each] for each in ("categorical", "numeric"))
    read = partial(read_layer, path, found.layer, crs, categorical, decimal, as_number=numeric)
    try:
        found.raw = read()
    except InputError:
        found.raw = read(needed=[])
        try:
            found.raw = read(needed={column.name for column in columns_of(found.raw.domain)} - metas)
        except InputError as refusal:
            found.error = str(refusal)


def _assign(found: _Loaded, roles: dict[str, str], kinds: dict[str, str]) -> None:
    """Choices for fields that this table lacks were made for another."""
    assert found.located is not None
    domain = found.located.domain
    roles = {name: role for name, role in roles.items() if name in domain}
    categorical, numeric = (
        [name for name, kind in kinds.items() if name in domain and kind == each] for each in ("categorical", "numeric")
    )
    found.shapes = shapes = shapes_of(found.located)
    kind = shapes.kind.removesuffix("s") if len(shapes.shapes) == 1 else shapes.kind
    found.description = f"{len(shapes.shapes):,} {kind}: {describe_extent(shapes.bounds, shapes.crs)}."
    found.table = assign_fields(found.located, None, categorical, (), roles, numeric)
