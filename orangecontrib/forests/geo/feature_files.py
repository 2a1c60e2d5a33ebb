"""Reading files of features."""

import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import shapely
from Orange.data import ContinuousVariable, Domain, StringVariable, Table

from ..engine.coding import Array
from ..engine.errors import InputError, listed
from ..learners.cells import as_seconds
from ..learners.files import PathLike
from ..learners.matching import match_names
from ..learners.reading import naming_file, read_table, time_column
from ..learners.table_files import EXCEL_SUFFIXES
from .columns import Column, assemble
from .crs import parse_crs
from .features import FILE_KEY, Shapes, in_pieces, locate, with_shapes
from .fields import assign_fields, categorical_column
from .stack import unique_names

VECTOR_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".gdb", ".zip", ".kml", ".gpx", ".gml", ".fgb", ".sqlite")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".gz", *EXCEL_SUFFIXES)


@contextmanager
def through_gdal(action: str) -> Iterator[Any]:
    import pyogrio
    import pyogrio.raw

    try:
        yield pyogrio
    except (RuntimeError, UnicodeError, zipfile.BadZipFile, shapely.errors.ShapelyError) as error:
        cause = str(error).split(" It might help to specify the correct driver")[0].rstrip(";")
        raise InputError(f"Cannot {action}: {cause}") from error


warnings.filterwarnings("ignore", "Measured .M. geometry types")  # heights and measures are not used


def _layers(path: Path) -> dict[str, tuple[str, str]]:
    """By name, the address and the layer of each layer that has shapes."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.parent.suffix.lower() == ".gdb":  # file dialogs cannot choose the folder itself
        path = path.parent
    with through_gdal(f"read {path}") as pyogrio:
        addresses = [str(path.absolute())]
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                members = [PurePosixPath(name) for name in archive.namelist() if not name.startswith("__MACOSX")]
            inside = {m.parent if m.parent.suffix.lower() == ".gdb" else m for m in members}
            addresses = [
                f"/vsizip/{addresses[0]}/{m}" for m in sorted(inside) if m.suffix.lower() in VECTOR_SUFFIXES[:5]
            ]
        found = [(address, name) for address in addresses for name, kind in pyogrio.list_layers(address) if kind]
    if not found:
        raise InputError(f"{path} has no layer of points, lines or polygons.")
    return dict(zip(unique_names(name for _, name in found), found, strict=True))


def list_layers(path: PathLike) -> list[str]:
    """Those with shapes, or an Excel file's sheets. Empty for other tables."""
    if Path(path).suffix.lower() in EXCEL_SUFFIXES:
        with suppress(InputError), naming_file(path), pd.ExcelFile(path) as book:  # `read_layer` tells the cause
            return list(book.sheet_names)
    return [] if is_table(path) else list(_layers(Path(path)))


def is_table(path: PathLike) -> bool:
    return Path(path).suffix.lower() in TABLE_SUFFIXES


def read_layer(
    path: PathLike,
    layer: str | None = None,
    crs: object = None,
    as_text: Collection[str] = (),
    decimal: str | None = None,
    needed: Collection[str] | None = None,
    as_number: Collection[str] = (),
) -> Table:
    """A vector layer as features, or a CSV or Excel table as it is. No roles are chosen yet."""
    path = Path(path)
    if is_table(path):
        table, name = read_table(path, layer, as_text, needed, decimal, as_number), path.stem
    else:
        layers = _layers(path)
        (place,) = [0] if layer is None and len(layers) == 1 else match_names([layer or ""], list(layers))
        if place is None:
            problem = "has several layers" if layer is None else f"has no layer '{layer}'"
            raise InputError(f"{path} {problem}. Choose one of {listed(layers, 12)}.")
        layer = list(layers)[place]
        table = _read_vectors(path, *layers[layer], crs)
        name = layer if len(layers) > 1 or path.parent.suffix.lower() == ".gdb" else path.stem
    table.name, table.attributes[FILE_KEY] = name, str(path.absolute())
    return table


def read_features(
    path: PathLike,
    layer: str | None = None,
    crs: object = None,
    target: str | None = None,
    categorical: Collection[str] = (),
    ignore: Collection[str] = (),
    x: str | None = None,
    y: str | None = None,
    decimal: str | None = None,
) -> Table:
    """A file as features. `crs` replaces its own coordinate system; `x` and `y` name a table's coordinate columns."""
    table = read_layer(path, layer, crs, categorical, decimal)
    try:
        features = locate(table, crs, x, y) if is_table(path) else table
        return assign_fields(features, target, categorical, ignore)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _read_vectors(path: Path, address: str, layer: str, crs: object) -> Table:
    with through_gdal(f"read {path}") as pyogrio:
        about, _, encoded, values = pyogrio.raw.read(address, layer=layer, force_2d=True, datetime_as_string=True)
        shapes = in_pieces(shapely.from_wkb, encoded, on_invalid="ignore")
    if not len(shapes):
        raise InputError(f"The layer '{layer}' of {path} has no features.")
    if len(wrong := np.flatnonzero(shapely.is_missing(shapes) & ~pd.isna(encoded))):
        raise InputError(
            f"Feature {wrong[0] + 1:,} in the layer '{layer}' of {path} is a 3D surface or a damaged shape. "
            "Convert or repair it in a GIS."
        )
    shapes[shapely.is_empty(shapes)] = None
    if shapely.is_missing(shapes).all():
        raise InputError(f"The features in the layer '{layer}' of {path} have no shapes.")
    fields = zip(unique_names(about["fields"]), about["dtypes"], values, strict=True)
    columns = [column for name, kind, each in fields if (column := _column(name, str(kind), each)) is not None]
    primitive, texts = ([c for c in columns if c[0].is_string == is_text] for is_text in (False, True))
    table = assemble(primitive, [], texts, Table.from_domain(Domain([])), len(shapes))
    try:
        return with_shapes(table, Shapes(shapes, parse_crs(crs) or parse_crs(about["crs"])))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _column(name: str, kind: str, values: Array) -> Column | None:
    """None for a field of bytes or of lists."""
    if kind.startswith("datetime"):
        return time_column(name, as_seconds(pd.to_datetime(values, utc=True, format="ISO8601", errors="coerce")))
    if kind == "bool":
        return categorical_column(
            name, np.where(pd.isna(values), "", np.where(values == 1, "true", "false")).astype(object)
        )
    if values.dtype != object:
        if values.dtype.kind == "i" and (np.abs(values) > 2**53).any():  # an id that a float would round
            return StringVariable(name), values.astype(str).astype(object)
        return ContinuousVariable(name), np.where(np.isinf(values), np.nan, values.astype(np.float64))
    if any(isinstance(value, bytes | np.ndarray) for value in values):
        return None
    texts = np.array(["" if value is None else str(value).strip() for value in values], object)
    n_labels = len(set(texts) - {""})
    is_category = 0 < n_labels <= min(100, max(2, 0.5 * (texts != "").sum()))
    return categorical_column(name, texts) if is_category else (StringVariable(name), texts)
