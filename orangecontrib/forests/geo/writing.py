"""Writing maps as tiled, compressed GeoTIFFs, window by window."""

import colorsys
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from Orange.data import Variable

from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.work import Progress, silent, thread_count
from ..learners.files import PathLike, writing
from . import marks
from .crs import crs_code
from .grid import Grid, Window
from .raster_files import open_rasters
from .stack import RasterStack, Source

TILE = 256
_VALUES_HELD = 2**26  # by all threads together
_CACHE_BYTES = 2**27  # GDAL's own default is a twentieth of the machine's memory
_PALETTE = "4e9bd1 e4572e 59a14f f2c14e 8e6bbf 9c755f 5fc9c0 e377c2 8c8c8c b5cf4b 274b8f a32638".split()  # noqa: SIM905
#: By place in the palette, the classes that readers of a map expect in that colour.
_BY_WORD = {
    0: "water|lake|river|sea$",
    1: "urban|built|developed",
    2: "forest|wood|tree",
    3: "crop|agri|arable",
    9: "grass|herb|pasture",
}


def cell_values(variable: Variable) -> Array:
    """What each class is on a map: its class value or its own number, if all have one; else 1, 2, ..."""
    known = marks.cell_values_of(variable)
    values = np.array([known.get(label, np.nan) for label in variable.values])
    with np.errstate(invalid="ignore"):
        usable = (values % 1 == 0) & (np.abs(values) < 2**31 - 1)
    if marks.CELL_VALUES in variable.attributes and usable.any():  # a class without a value gets a new one
        values[~usable] = values[usable].max() + 1 + np.arange((~usable).sum())
    elif not usable.all():
        return np.arange(1, len(values) + 1)
    return values.astype(np.int64) if len(set(values)) == len(values) else np.arange(1, len(values) + 1)


def default_colour(number: int) -> tuple[int, int, int]:
    if number < len(_PALETTE):
        red, green, blue = bytes.fromhex(_PALETTE[number])
    else:
        red, green, blue = (
            int(255 * each) for each in colorsys.hsv_to_rgb(number * 0.618 % 1, 0.6, 0.95 - number % 3 * 0.2)
        )
    return red, green, blue


def class_colours(variable: Variable) -> list[tuple[int, int, int]]:
    """As set in Orange's Color widget or by the training samples, else the default ones."""
    given = variable.attributes.get(marks.COLOURS)
    given = dict(zip(variable.values, given, strict=False)) if isinstance(given, list) else given
    numbers: dict[str, int] = {}
    for number, words in _BY_WORD.items():
        fitting = [label for label in variable.values if re.match(words, label.casefold()) and label not in numbers]
        numbers |= dict.fromkeys(fitting[:1], number)
    spare = (number for number in count() if number not in numbers.values())
    colours = [default_colour(numbers[label] if label in numbers else next(spare)) for label in variable.values]
    for place, label in enumerate(variable.values):
        if isinstance(given, dict) and re.fullmatch("#[0-9a-fA-F]{6}", str(given.get(label))):
            red, green, blue = bytes.fromhex(given[label][1:])
            colours[place] = red, green, blue
    return colours


@dataclass(frozen=True)
class Product:
    """One file of a map: a band for each variable, with class values for a categorical one."""

    suffix: str  # to the map's name; empty for the map itself
    variables: Sequence[Variable]
    wide: bool = False  # float32 would lose the values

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
    inputs: Iterable[Path] = (),
) -> RasterStack:
    """Write each window's cells, an array for each product. If anything fails, no file is made or changed."""
    import rasterio

    path = Path(path).absolute()
    paths = _free_paths(path, [product.suffix for product in products], inputs)
    with writing(path) as temporary, rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
        try:
            with ExitStack() as files:
                datasets = [files.enter_context(_create(each.path_beside(temporary), grid, each)) for each in products]
                for window, arrays in pieces:
                    for dataset, cells in zip(datasets, arrays, strict=True):
                        dataset.write(cells.reshape(-1, window.height, window.width), window=window.ranges)
            for product in products:
                _check_complete(product.path_beside(temporary))
                _write_names(product.path_beside(temporary), product)
        except rasterio.errors.RasterioError as error:
            raise InputError(f"Cannot write {path}: {error.__cause__ or error}. Is the disk full?") from error
    _remove_stale(paths)
    return open_rasters(paths)


def copy_map(
    rasters: RasterStack, stem: str, path: PathLike, inputs: Iterable[Path] = (), progress: Progress = silent
) -> list[Path]:
    """Copy the files of a map whose names begin with `stem`, so that they begin like `path`. All arrive, or none."""
    path, originals = Path(path).absolute(), list(dict.fromkeys(band.source.files[0] for band in rasters))
    paths = _free_paths(path, [each.stem.removeprefix(stem) for each in originals], inputs)
    with writing(path) as temporary:
        for done, (original, copy) in enumerate(zip(originals, paths, strict=True)):
            progress(done / len(paths))
            for ending in ("", ".aux.xml"):
                shutil.copyfile(f"{original}{ending}", temporary.with_name(copy.name + ending))
    _remove_stale(paths)
    return paths


def _free_paths(path: Path, suffixes: Sequence[str], inputs: Iterable[Path]) -> list[Path]:
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise InputError(f"A map is a GeoTIFF, so its name must end in .tif, unlike '{path.name}'.")
    paths = [path.with_stem(path.stem + suffix) for suffix in suffixes]
    refuse_overwriting(paths, inputs)
    return paths


def refuse_overwriting(paths: Iterable[Path], inputs: Iterable[Path]) -> None:
    existing = [each for each in inputs if each.exists()]
    for each in paths:
        if each.is_dir():
            raise InputError(f"{each} is a folder. Choose another name.")
        if each.exists() and any(map(each.samefile, existing)):
            raise InputError(f"{each} is one of the inputs. Choose another name.")


def _remove_stale(paths: Iterable[Path]) -> None:
    """A GIS made these for the old map, and would show them for the new one."""
    for each in paths:
        for ending in (".ovr", ".msk", ".vat.dbf"):
            Path(f"{each}{ending}").unlink(missing_ok=True)


def _create(path: Path, grid: Grid, product: Product) -> Any:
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
        predictor=3 if kind.startswith("float") else 1,
        bigtiff="if_safer",
        photometric="palette" if _has_palette(product) else "minisblack",
    )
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
