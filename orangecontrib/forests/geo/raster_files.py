"""Raster files as stacks, through GDAL."""

import os
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from affine import Affine

from ..engine.coding import Array
from ..engine.errors import InputError, listed
from ..engine.work import Progress, silent
from ..learners.files import PathLike
from .crs import WGS84, Crs, parse_crs
from .grid import Grid, Window
from .stack import Band, RasterStack, Source, unique_names

#: What counts as a raster in a folder. A file that is named outright may be of any format that GDAL reads.
RASTER_SUFFIXES = (
    ".tif",
    ".tiff",
    ".gtif",
    ".vrt",
    ".img",
    ".jp2",
    ".asc",
    ".nc",
    ".grd",
    ".bil",
    ".bsq",
    ".sdat",
    ".rst",
)

warnings.filterwarnings("ignore", "Dataset has no geotransform")  # a plain image, or a GeoTIFF opened for its cells


@contextmanager
def opened(address: str, **options: Any) -> Iterator[Any]:
    import rasterio

    try:
        with rasterio.open(address, **options) as dataset:
            yield dataset
    except rasterio.errors.RasterioError as error:
        raise InputError(f"Cannot read {address} as a raster: {error.__cause__ or error}") from error


@dataclass(frozen=True, eq=False)
class FileSource(Source):
    """The file is opened for each read, so no handle is shared by threads, locks the file or keeps its blocks."""

    address: str
    grid: Grid
    block: tuple[int, int] = (256, 256)
    files: tuple[Path, ...] = ()
    overviews: tuple[int, ...] = ()
    level: int | None = None
    is_geotiff: bool = False
    alpha: int | None = None  # the band that is zero where the others have no data

    def read(self, indexes: Sequence[int], window: Window) -> Array:
        options: dict[str, Any] = {} if self.level is None else {"overview_level": self.level}
        if self.is_geotiff:  # looking up its coordinate system again would take most of the time of opening it
            options["georef_sources"] = "PAM"
        with opened(self.address, **options) as dataset:
            if dataset.shape != (self.grid.height, self.grid.width) or dataset.count <= max(indexes):
                raise InputError(f"{self.address} has changed since it was opened. Reload it.")
            return _read_values(dataset, list(indexes), window, self.alpha)

    def overview(self, factor: float) -> Source:
        level = sum(each <= factor for each in self.overviews) - 1
        if level < 0:
            return self
        with opened(self.address, overview_level=level) as dataset:
            grid = Grid(self.grid.crs, dataset.transform, *dataset.shape)
            return replace(self, grid=grid, block=dataset.block_shapes[0], overviews=(), level=level)


def _read_values(dataset: Any, indexes: list[int], window: Window, alpha: int | None) -> Array:
    from rasterio.enums import MaskFlags

    scales, offsets, types, no_data = dataset.scales, dataset.offsets, dataset.dtypes, dataset.nodatavals
    is_scaled = any(scales[i] != 1 or offsets[i] != 0 for i in indexes)
    kind = np.float64 if is_scaled else np.result_type(np.float32, *(types[i] for i in indexes))
    if len({types[i] for i in indexes}) == 1:
        values = dataset.read([i + 1 for i in indexes], window=window.ranges, out_dtype=kind)
    else:
        values = np.stack([dataset.read(i + 1, window=window.ranges, out_dtype=kind) for i in indexes])

    flags = dataset.mask_flag_enums
    shared = None if alpha is None else dataset.read(alpha + 1, window=window.ranges) == 0
    for layer, i in zip(values, indexes, strict=True):
        masks = flags[i]
        is_float = types[i].startswith("float")
        if no_data[i] is not None and not np.isnan(no_data[i]):
            stored = np.dtype(types[i] if is_float else np.float64).type
            with np.errstate(over="ignore"):
                layer[layer == stored(no_data[i])] = np.nan
            if is_float and abs(no_data[i]) > 1e38:  # programs round the largest float in different ways
                layer[np.abs(layer) > 1e38] = np.nan
        if is_float:
            layer[np.isinf(layer)] = np.nan
        if shared is None and MaskFlags.per_dataset in masks and MaskFlags.alpha not in masks:
            shared = dataset.read_masks(i + 1, window=window.ranges) == 0
        if shared is not None:
            layer[shared] = np.nan
        elif not masks:  # the band has a mask of its own
            layer[dataset.read_masks(i + 1, window=window.ranges) == 0] = np.nan
        if is_scaled:
            layer *= scales[i]
            layer += offsets[i]
    return values


def _alpha_of(dataset: Any) -> int | None:
    """GDAL marks the fourth of four 8-bit bands as alpha unless told not to, though it is often near infrared.

    True transparency has one value nearly wherever it is not zero.
    """
    alpha = next((i for i, role in enumerate(dataset.colorinterp) if role.name == "alpha" and i), None)
    if alpha is None:
        return None
    middle_row = dataset.read(alpha + 1, window=Window(dataset.height // 2, 0, 1, dataset.width).ranges)
    n_opaque = np.count_nonzero(middle_row == middle_row.max())
    return alpha if 2 * n_opaque >= np.count_nonzero(middle_row) else None


def raster_paths(paths: Iterable[PathLike]) -> list[Path]:
    """The files, with each folder replaced by the rasters in it."""
    found = []
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if not path.is_dir() or (path / "hdr.adf").exists():  # an Esri grid is a folder
            found.append(path)
            continue
        inside = [each for each in path.iterdir() if each.suffix.lower() in RASTER_SUFFIXES and each.name[0] != "."]
        if not inside:
            raise InputError(f"There are no rasters in the folder {path}.")
        found += sorted(inside)
    return list(dict.fromkeys(path.absolute() for path in found))


def open_rasters(
    paths: PathLike | Iterable[PathLike],
    categorical: Collection[str] = (),
    crs: object = None,
    progress: Progress = silent,
) -> RasterStack:
    """All bands of the files or folders. `crs` is for those that name no coordinate system or, if all do, for all."""
    files, given = raster_paths([paths] if isinstance(paths, str | os.PathLike) else paths), parse_crs(crs)
    bands = {}
    for done, path in enumerate(files):
        progress(done / len(files))
        bands[path] = _bands_in(path)
    if given:
        unplaced = [path for path in files if not bands[path][0].grid.crs]
        bands |= {path: _bands_in(path, given) for path in unplaced or files}
    return RasterStack([band for own in bands.values() for band in own]).with_categorical(categorical)


def _bands_in(path: Path, crs: Crs = None) -> list[Band]:
    with opened(str(path)) as dataset:
        parts = [] if dataset.count else dataset.subdatasets
        bands = _bands_of(dataset, path, path.stem, crs) if dataset.count else []
    for address in parts:
        with opened(address) as dataset:
            if not (name := address.rsplit(":", 1)[-1].strip("/")).endswith(("_bnds", "_bounds")):
                bands += _bands_of(dataset, path, name, crs)
    if not bands:
        raise InputError(f"{path} has no raster bands.")
    return bands


def _bands_of(dataset: Any, path: Path, stem: str, crs: Crs) -> list[Band]:
    if dataset.transform == Affine.identity() and (dataset.gcps[0] or dataset.rpcs):
        raise InputError(f"{path} is placed by control points only. Warp it to a grid in a GIS first.")
    if dataset.transform.is_degenerate:
        raise InputError(f"{path} has cells of no size.")
    if any(kind.startswith("complex") for kind in dataset.dtypes):
        raise InputError(f"{path} holds complex numbers. Convert them to amplitudes first.")
    files = tuple(dict.fromkeys([path, *map(Path, dataset.files)]))
    if dataset.driver == "VRT" and (
        lost := [each for each in files if not each.exists() and "vsi" not in str(each)[:5]]
    ):
        raise InputError(f"The mosaic {path} refers to {listed(lost, 3)}, which cannot be found.")
    grid = Grid(crs or _crs_of(dataset), dataset.transform, *dataset.shape)
    overviews, is_geotiff, alpha = tuple(dataset.overviews(1)), dataset.driver == "GTiff", _alpha_of(dataset)
    source = FileSource(dataset.name, grid, dataset.block_shapes[0], files, overviews, None, is_geotiff, alpha)
    indexes = [i for i in range(dataset.count) if i != alpha]
    roles, descriptions, labels = [role.name for role in dataset.colorinterp], dataset.descriptions, _labels_of(dataset)
    bands = []
    for i in indexes:
        name = (descriptions[i] or "").strip() or (stem if len(indexes) == 1 else f"{stem}_b{i + 1}")
        palette = dataset.colormap(i + 1) if roles[i] == "palette" else {}
        colours = {value: colour[:3] for value, colour in palette.items() if value < 256 or value in labels[i]}
        is_grey = all(len(set(colour)) == 1 for colour in colours.values())
        channel = roles[i] if roles[i] in ("red", "green", "blue") else ""
        bands.append(Band(name, source, i, bool(labels[i]) or not is_grey, labels[i], colours, channel))
    return bands


def _crs_of(dataset: Any) -> Crs:
    if dataset.crs:
        return parse_crs(dataset.crs.to_wkt(version="WKT2_2019"))
    # NetCDF files seldom name a system, but they name their axes' units.
    return parse_crs(WGS84) if "degrees_east" in dataset.tags().values() else None


def _labels_of(dataset: Any) -> list[dict[int, str]]:
    """Each band's category names. rasterio has no call for them, but GDAL puts them into a virtual copy."""
    import rasterio.io
    import rasterio.shutil

    with rasterio.io.MemoryFile(ext=".vrt") as memory:
        rasterio.shutil.copy(dataset, memory.name, driver="VRT")
        bands = ElementTree.fromstring(memory.read().decode(errors="replace")).findall("VRTRasterBand")
    found = []
    for band in bands:
        names = {value: each.text for value, each in enumerate(band.findall("CategoryNames/Category"))}
        named = {value: name.strip() for value, name in (names or _table_labels(band)).items() if name and name.strip()}
        found.append(dict(zip(named, unique_names(named.values()), strict=True)))
    return found


def _table_labels(band: ElementTree.Element) -> dict[int, str | None]:
    """Names from a raster attribute table: its first column of text, by its column of values or else by row."""
    fields = band.findall("GDALRasterAttributeTable/FieldDefn")
    text = next((i for i, each in enumerate(fields) if each.findtext("Type") == "2"), None)
    is_value = [each.findtext("Usage") == "5" or each.findtext("Name", "").lower() == "value" for each in fields]
    rows = [[cell.text for cell in row] for row in band.findall("GDALRasterAttributeTable/Row")]
    if text is None:
        return {}
    return {int(float(row[is_value.index(True)] or 0)) if any(is_value) else i: row[text] for i, row in enumerate(rows)}
