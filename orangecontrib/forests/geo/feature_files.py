"""Reading and writing files of features."""

import shutil
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import shapely
from Orange.data import ContinuousVariable, Domain, StringVariable, Table, TimeVariable, Variable

from ..engine.coding import Array
from ..engine.errors import InputError, listed
from ..learners.files import PathLike, writing
from ..learners.matching import match_names
from .crs import WGS84, crs_code, parse_crs, reproject_shapes
from .features import FILE_KEY, Column, Shapes, assemble, locate, or_none, own_fields, shapes_of, texts_of, with_shapes
from .fields import assign_fields, categorical_column
from .stack import unique_names

VECTOR_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".gdb", ".zip", ".kml", ".gpx", ".gml", ".fgb", ".sqlite")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".xlsx", ".xls", ".gz")
DRIVERS = {".gpkg": "GPKG", ".shp": "ESRI Shapefile", ".geojson": "GeoJSON", ".gdb": "OpenFileGDB"}


@contextmanager
def _through_gdal(action: str) -> Iterator[Any]:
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
    with _through_gdal(f"read {path}") as pyogrio:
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
    """Empty for a table."""
    return [] if Path(path).suffix.lower() in TABLE_SUFFIXES else list(_layers(Path(path)))


def read_layer(path: PathLike, layer: str | None = None, crs: object = None) -> Table:
    """A vector layer as features, or a CSV or Excel table as it is. No roles are chosen yet."""
    path = Path(path)
    if path.suffix.lower() in TABLE_SUFFIXES:
        table, name = _read_table(path), path.stem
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


def _read_table(path: Path) -> Table:
    return Table(str(path))


def read_features(
    path: PathLike,
    layer: str | None = None,
    crs: object = None,
    target: str | None = None,
    categorical: Collection[str] = (),
    ignore: Collection[str] = (),
    x: str | None = None,
    y: str | None = None,
) -> Table:
    """A file as features. `crs` replaces its own coordinate system; `x` and `y` name a table's coordinate columns."""
    table = read_layer(path, layer, crs)
    try:
        features = locate(table, crs, x, y) if Path(path).suffix.lower() in TABLE_SUFFIXES else table
        return assign_fields(features, target, categorical, ignore)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _read_vectors(path: Path, address: str, layer: str, crs: object) -> Table:
    with _through_gdal(f"read {path}") as pyogrio:
        about, _, encoded, values = pyogrio.raw.read(address, layer=layer, force_2d=True, datetime_as_string=True)
        shapes = shapely.from_wkb(encoded, on_invalid="ignore")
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
        times = pd.to_datetime(values, utc=True, format="ISO8601", errors="coerce")
        seconds = (times - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy()
        return TimeVariable(name, have_date=1, have_time=int((seconds % 86_400 > 0).any())), seconds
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


def save_features(table: Table, path: PathLike, layer: str | None = None) -> list[str]:
    """Write features in the format of the path's ending, and return what that format changed.

    In a GeoPackage or a geodatabase, other layers are kept.
    """
    path, suffix = Path(path), Path(path).suffix.lower()
    shapes, fields = shapes_of(table), own_fields(table)
    if suffix not in DRIVERS and suffix != ".zip":
        raise InputError(
            f"Cannot write '{path.name}'. Its name must end in {listed([*DRIVERS, '.zip', '.csv', '.xlsx'], 8)}."
        )
    is_shapefile, notes = suffix in (".shp", ".zip"), []
    if is_shapefile and len(set(shapely.get_dimensions(shapes.shapes)) - {-1}) > 1:
        raise InputError("A shapefile cannot mix points, lines and polygons. Save as a GeoPackage.")
    if suffix == ".geojson":
        if shapes.crs is None:
            raise InputError(
                "GeoJSON is in longitude and latitude, and these features have no coordinate system. Set one."
            )
        shapes = Shapes(reproject_shapes(shapes.shapes, shapes.crs, WGS84), WGS84)
    names = (
        _short_names([v.name for v in fields])
        if is_shapefile
        else unique_names((v.name for v in fields), ["fid", "geom"])
    )
    if renamed := [f"{field.name} → {name}" for field, name in zip(fields, names, strict=True) if field.name != name]:
        notes.append(f"The format needs other field names: {', '.join(renamed)}.")
    values = [_stored(table, field, is_shapefile) for field in fields]

    with writing(path) as temporary, _through_gdal(f"write {path}") as pyogrio:
        if path.exists() and suffix in (".gpkg", ".gdb"):
            (shutil.copytree if path.is_dir() else shutil.copyfile)(path, temporary)
        written = temporary.with_suffix(".shp.zip") if suffix == ".zip" else temporary
        kind, is_mixed = _geometry_type(shapes.shapes)
        pyogrio.raw.write(
            str(written),
            shapely.to_wkb(shapes.shapes),
            values,
            names,
            layer=layer or path.stem,
            driver=DRIVERS[".shp" if is_shapefile else suffix],
            geometry_type=kind,
            promote_to_multi=is_mixed,
            crs=shapes.crs and (crs_code(shapes.crs) or shapes.crs),
            encoding="UTF-8",
        )
        if suffix == ".zip":
            written.replace(temporary)
        if path.is_dir() and suffix == ".gdb":  # a folder cannot replace another in one step
            path.replace(old := temporary.with_name("old"))
            temporary.replace(path)
            shutil.rmtree(old)
    if suffix == ".shp":
        for stale in (".qix", ".sbn", ".sbx", *([] if shapes.crs else [".prj"])):
            path.with_suffix(stale).unlink(missing_ok=True)
    return notes


warnings.filterwarnings("ignore", "'crs' was not provided")


def _geometry_type(shapes: Array) -> tuple[str, bool]:
    """The layer's type, and whether single shapes have to be stored as multipart ones."""
    ids = shapely.get_type_id(shapes)
    kinds = {shapes[np.argmax(ids == each)].geom_type for each in np.unique(ids[ids >= 0])}
    if len(kinds) == 1:
        return kinds.pop(), False
    single = {kind.removeprefix("Multi") for kind in kinds}
    return (f"Multi{single.pop()}", True) if len(single) == 1 else ("Unknown", False)


def _short_names(names: list[str]) -> list[str]:
    """A shapefile has ten bytes for a name. The ending is kept, since it tells P05 from P95."""
    result: list[str] = []
    for name in names:
        whole = name.encode()
        short = name if len(whole) <= 10 else (whole[:6] + whole[-4:]).decode(errors="ignore")
        number = 1
        while short.casefold() in map(str.casefold, result):
            number += 1
            short = whole[: 9 - len(str(number))].decode(errors="ignore") + f"_{number}"
        result.append(short)
    return result


def _stored(table: Table, field: Variable, times_as_text: bool) -> Array:
    if field.is_time and not times_as_text:
        return pd.to_datetime(table.get_column(field).astype(np.float64), unit="s").to_numpy("datetime64[ms]")
    if field.is_continuous and not field.is_time:
        values = table.get_column(field).astype(np.float64)
        return values.astype(np.int32) if ((values % 1 == 0) & (np.abs(values) < 2**31)).all() else values
    return or_none(texts_of(table, field))
