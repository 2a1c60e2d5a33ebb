"""Writing maps as tiled, compressed GeoTIFFs, window by window."""

import re
import shutil
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from Orange.data import Variable

from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.work import Progress, silent, thread_count
from ..learners.files import PathLike, check_writable, writing
from .class_styles import cell_values, class_colours
from .crs import crs_code
from .grid import Grid, Window
from .raster_files import open_rasters
from .stack import RasterStack, Source

TILE = 256
_VALUES_HELD = 2**26  # by all threads together
_CACHE_BYTES = 2**27  # GDAL's own default is a twentieth of the machine's memory
_SIDECARS = (".aux.xml", ".ovr", ".msk", ".vat.dbf")  # ours, and those that a GIS makes
#: Tags that show which files belong to one map: each has its own suffix, and the map lists the others'.
_SUFFIX_TAG, _LAYERS_TAG = "FORESTS_SUFFIX", "FORESTS_LAYERS"


@dataclass(frozen=True)
class Product:
    """One file of a map: a band for each variable, with class values for a categorical one."""

    suffix: str  # to the map's name; empty for the map itself
    variables: Sequence[Variable]
    wide: bool = False  # float32 would lose the values
    repeats: bool = False  # as shares of votes do, which compress twice as well and as fast without a predictor

    @cached_property
    def storage(self) -> tuple[str, float]:
        """The type of the cells, and NoData."""
        values = np.concatenate([[0], *(cell_values(each) for each in self.variables if each.is_discrete)])
        if not all(each.is_discrete for each in self.variables):
            is_wide = self.wide or any(each.is_time for each in self.variables) or np.abs(values).max() > 2**24
            return "float64" if is_wide else "float32", np.nan
        kind = "int32" if values.min() < 0 or values.max() >= 65_535 else "uint16" if values.max() >= 255 else "uint8"
        return kind, np.iinfo(kind).max

    def blank(self, n_cells: int) -> Array:
        return np.full((len(self.variables), n_cells), self.storage[1], self.storage[0])

    def fill(self, cells: Array, where: Array | slice, columns: Iterable[Array]) -> None:
        """Put values of the variables, as Orange codes them, into an array from `blank`."""
        for band, variable, column in zip(cells, self.variables, columns, strict=True):
            if variable.is_discrete:
                column = np.append(cell_values(variable), self.storage[1])[
                    np.nan_to_num(column, nan=-1).astype(np.intp)
                ]
            band[where] = column

    def path_beside(self, path: Path) -> Path:
        return path.with_stem(path.stem + self.suffix)


def windows_of(grid: Grid, sources: Iterable[Source], n_layers: int, n_jobs: int | None = -1) -> list[Window]:
    """Whole tiles of the output, shaped so that few blocks of the sources are read twice and memory is bounded."""
    shapes = [np.ones(2)] + [
        np.multiply(each.block, min(1, each.grid.cell_size[0] / grid.cell_size[0])) for each in sources
    ]
    tall, wide = (int(-(-side // TILE)) for side in np.max(shapes, axis=0))
    most = max(1, _VALUES_HELD // max(thread_count(n_jobs), 4) // max(n_layers, 4) // TILE**2)
    tall = min(tall, 4, most)
    wide = max(1, min(max(wide, 2), most // tall))
    across = -(-grid.width // TILE)
    return grid.whole.tiles(tall * TILE, -(-across // -(-across // wide)) * TILE)


def write_products(
    path: PathLike,
    grid: Grid,
    products: Sequence[Product],
    pieces: Iterable[tuple[Window, Sequence[Array]]],
    inputs: Collection[Path] = (),
    n_jobs: int | None = 1,
) -> RasterStack:
    """Write each window's cells, an array for each product. If anything fails, no file is made or changed."""
    import rasterio

    path = Path(path).absolute()
    paths = _free_paths(path, [product.suffix for product in products], inputs)
    with writing(path, _outdated(paths, inputs)) as temporary, rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
        try:
            with ExitStack() as files:
                datasets = [
                    files.enter_context(_create(each.path_beside(temporary), grid, each, n_jobs)) for each in products
                ]
                datasets[0].update_tags(**{_LAYERS_TAG: " ".join(each.suffix for each in products[1:])})
                for window, arrays in pieces:
                    for dataset, cells in zip(datasets, arrays, strict=True):
                        dataset.write(cells.reshape(-1, window.height, window.width), window=window.ranges)
            for product in products:
                _check_complete(product.path_beside(temporary))
                _write_names(product.path_beside(temporary), product)
        except rasterio.errors.RasterioError as error:
            raise InputError(f"Cannot write {path}: {error.__cause__ or error}. Is the disk full?") from error
    return open_rasters(paths)


def copy_map(
    rasters: RasterStack, stem: str, path: PathLike, inputs: Collection[Path] = (), progress: Progress = silent
) -> list[Path]:
    """Copy the files of a map whose names begin with `stem`, so that they begin like `path`. All arrive, or none."""
    path, originals = Path(path).absolute(), list(dict.fromkeys(band.source.files[0] for band in rasters))
    paths = _free_paths(path, [each.stem.removeprefix(stem) for each in originals], inputs)
    with writing(path, _outdated(paths, inputs)) as temporary:
        for done, (original, copy) in enumerate(zip(originals, paths, strict=True)):
            progress(done / len(paths))
            for ending in ("", ".aux.xml"):
                shutil.copyfile(f"{original}{ending}", temporary.with_name(copy.name + ending))
    return paths


def _free_paths(path: Path, suffixes: Sequence[str], inputs: Collection[Path]) -> list[Path]:
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise InputError(f"A map is a GeoTIFF, so its name must end in .tif, unlike '{path.name}'.")
    paths = [path.with_stem(path.stem + suffix) for suffix in suffixes]
    for each in paths:
        check_writable(each)
        if _is_among(each, inputs):
            raise InputError(f"{each} is one of the inputs. Choose another name.")
    return paths


def _is_among(path: Path, others: Iterable[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def _outdated(paths: Sequence[Path], inputs: Collection[Path]) -> list[Path]:
    """What belongs to the maps that `paths` replace, and would be taken for part of the new ones.

    A layer counts only if the old map lists it and its own tag agrees, so that no file of the user's goes.
    """
    listed = {
        path.with_stem(path.stem + suffix): suffix
        for path in paths
        for suffix in _tag(path, _LAYERS_TAG).split()
        if re.fullmatch(r"_[\w.]+", suffix)
    }
    layers = [each for each, suffix in listed.items() if _tag(each, _SUFFIX_TAG) == suffix]
    layers = [each for each in layers if not _is_among(each, inputs)]
    return [*layers, *(Path(f"{each}{ending}") for each in (*paths, *layers) for ending in _SIDECARS)]


def _tag(path: Path, name: str) -> str:
    import rasterio

    if path.is_file():
        with suppress(rasterio.errors.RasterioError), rasterio.open(path, driver="GTiff") as dataset:
            return str(dataset.tags().get(name, ""))
    return ""


def _create(path: Path, grid: Grid, product: Product, n_jobs: int | None) -> Any:
    import rasterio

    kind, no_data = product.storage
    dataset = rasterio.open(
        path,
        "w",
        "GTiff",
        grid.width,
        grid.height,
        len(product.variables),
        grid.crs and (crs_code(grid.crs) or grid.crs),
        grid.transform,
        kind,
        no_data,
        tiled=True,
        blockxsize=TILE,
        blockysize=TILE,
        interleave="band",
        compress="deflate",
        zlevel=1,
        num_threads=thread_count(n_jobs),
        predictor=3 if kind.startswith("float") and not product.repeats else 1,
        bigtiff="if_safer",
        photometric="palette" if _has_palette(product) else "minisblack",
    )
    dataset.update_tags(**{_SUFFIX_TAG: product.suffix})
    dataset.descriptions = [variable.name for variable in product.variables]
    if _has_palette(product):
        (variable,) = product.variables
        dataset.write_colormap(1, dict(zip(cell_values(variable).tolist(), class_colours(variable), strict=True)))
    return dataset


def _has_palette(product: Product) -> bool:
    return len(product.variables) == 1 and product.storage[0].startswith("uint")


def _check_complete(path: Path) -> None:
    """GDAL reports no error for what it fails to write while it closes a file."""
    import rasterio

    with rasterio.open(path) as dataset:
        for band in dataset.indexes:
            dataset.read(band, window=((dataset.height - 1, dataset.height), (dataset.width - 1, dataset.width)))
            dataset.block_size(band, (dataset.height - 1) // TILE, (dataset.width - 1) // TILE)


def _write_names(path: Path, product: Product) -> None:
    """Class names live in GDAL's sidecar: as category names, and as an attribute table with the colours.

    It is written for numbers too, to replace that of an earlier map.
    """
    root, add = ElementTree.Element("PAMDataset"), ElementTree.SubElement
    for number, variable in enumerate(product.variables, 1):
        if not variable.is_discrete:
            continue
        band, values = add(root, "PAMRasterBand", band=str(number)), cell_values(variable).tolist()
        labels = [re.sub(r"[\x00-\x1f]", " ", label) for label in variable.values]
        if min(values) >= 0 and max(values) < 65_535:
            names, by_value = add(band, "CategoryNames"), dict(zip(values, labels, strict=True))
            for value in range(max(values) + 1):
                add(names, "Category").text = by_value.get(value, "")
        table = add(band, "GDALRasterAttributeTable", tableType="thematic")
        for index, column in enumerate(
            [("Value", 0, 5), ("Class", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8)]
        ):
            definition = add(table, "FieldDefn", index=str(index))
            for tag, text in zip(("Name", "Type", "Usage"), column, strict=True):
                add(definition, tag).text = str(text)
        for index, (value, label, colour) in enumerate(zip(values, labels, class_colours(variable), strict=True)):
            row = add(table, "Row", index=str(index))
            for cell in (value, label, *colour):
                add(row, "F").text = str(cell)
    ElementTree.ElementTree(root).write(f"{path}.aux.xml", encoding="utf-8", xml_declaration=False)
