"""Writing features for a GIS."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from Orange.data import StringVariable, Table, Variable

from ..engine.coding import Array
from ..engine.errors import InputError, listed
from ..learners.files import PathLike, writing
from ..learners.tables import with_metas
from ..learners.writing import TABLE_SUFFIXES, write_table
from .columns import or_none, texts_of
from .crs import WGS84, crs_code, reproject_shapes
from .feature_files import through_gdal
from .features import Shapes, own_fields, shapes_of
from .stack import unique_names

DRIVERS = {".gpkg": "GPKG", ".shp": "ESRI Shapefile", ".geojson": "GeoJSON", ".gdb": "OpenFileGDB"}

#: They describe the old shapefile, and a GIS would apply them to the new one.
_BESIDE_A_SHAPEFILE = (".qix", ".sbn", ".sbx", ".prj")


def check_features_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (endings := [*DRIVERS, ".zip", *TABLE_SUFFIXES]):
        raise InputError(f"Cannot write {path}: its name must end in one of {listed(endings, 9)}.")


def save_features(table: Table, path: PathLike, layer: str | None = None) -> list[str]:
    """Write features in the format of the path's ending, and return what that format changed.

    In a GeoPackage or a geodatabase, other layers are kept.
    """
    check_features_name(path)
    path, suffix = Path(path), Path(path).suffix.lower()
    shapes, fields = shapes_of(table), own_fields(table)
    if suffix in TABLE_SUFFIXES:
        # Such a file has no other place for the coordinate system.
        stated = np.full(len(table), shapes.crs and (crs_code(shapes.crs) or shapes.crs))
        needs_column = shapes.crs and suffix != ".tab" and "crs" not in table.domain
        write_table(with_metas(table, [(StringVariable("crs"), stated)]) if needs_column else table, path)
        return []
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

    outdated = [path.with_suffix(ending) for ending in _BESIDE_A_SHAPEFILE] if suffix == ".shp" else []
    with writing(path, outdated) as temporary, through_gdal(f"write {path}") as pyogrio:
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
        if not _is_complete(written, None if suffix not in (".gpkg", ".gdb") else layer or path.stem, shapes, names):
            raise InputError(f"Cannot write {path}: it does not read back whole. Is the disk full?")
        if suffix == ".zip":
            written.replace(temporary)
    return notes


warnings.filterwarnings("ignore", "'crs' was not provided")


def _is_complete(path: Path, layer: str | None, shapes: Shapes, names: list[str]) -> bool:
    """GDAL reports no error for what it fails to write while it closes a file."""
    import pyogrio.raw

    try:
        about, _, encoded, _ = pyogrio.raw.read(str(path), layer=layer)
    except RuntimeError:
        return False
    return (
        len(encoded) == len(shapes.shapes)
        and not (pd.isna(encoded) & ~shapely.is_missing(shapes.shapes)).any()
        and (len(about["fields"]) >= len(names) or not len(encoded))
        and all(each.stat().st_size for each in path.parent.iterdir() if each.is_file())
    )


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
