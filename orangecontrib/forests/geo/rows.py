"""Which rows features give, and the bands' values in them."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from ..engine.coding import Array
from ..engine.errors import InputError, listed, require_memory
from ..engine.work import Progress, part
from .cells import Overlaps, cells_of, spread, summarise
from .crs import describe_extent, reproject
from .features import Shapes
from .sampling import sample
from .stack import RasterStack

MOST_ROWS = 20_000_000
#: Cells drawn for each that is wanted, so that enough are left when some turn out to be NoData.
_SPARE = 10


@dataclass(frozen=True)
class Rows:
    features: Array
    shapes: Shapes
    values: Array  # bands by rows
    warnings: list[str]
    notes: list[str]


def _wanted(values: Array, drop: str) -> Array:
    absent = np.isnan(values)
    if drop == "none" or not len(values):
        return np.ones(values.shape[1], np.bool_)
    return ~(absent.all(axis=0) if drop == "empty" else absent.any(axis=0))


def _refuse_all_missing(shapes: Shapes, stack: RasterStack, values: Array) -> None:
    empty = [band for band, layer in zip(stack, values, strict=True) if np.isnan(layer).all()]
    if empty:
        which = "the rasters" if len(empty) == len(stack) else listed(band.name for band in empty)
        raise InputError(
            f"No feature has a value in {which}: all are outside or on NoData. "
            f"The features cover {describe_extent(shapes.bounds, shapes.crs)}. "
            f"'{empty[0].name}' covers {empty[0].grid.describe()}."
        )


def _describe_incomplete(values: Array, stack: RasterStack, drop: str, what: str) -> list[str]:
    absent = np.isnan(values)
    incomplete = absent.any(axis=0) & ~absent.all(axis=0)
    if not incomplete.any():
        return []
    names = listed(band.name for band, gaps in zip(stack, absent, strict=True) if gaps[incomplete].any())
    fate = "left out" if drop == "incomplete" else "kept, with missing values"
    return [f"{what} with no data in some bands ({names}): {incomplete.sum():,}, {fate}."]


def feature_rows(shapes: Shapes, stack: RasterStack, drop: str, n_jobs: int | None, progress: Progress) -> Rows:
    """A row for each feature."""
    kinds, (x, y) = shapely.get_type_id(shapes.shapes), shapes.places()
    values, is_wide = np.empty((len(stack), len(kinds))), kinds > shapely.GeometryType.POINT
    middle = float(np.mean(~is_wide))
    values[:, ~is_wide] = sample(stack, x[~is_wide], y[~is_wide], shapes.crs, False, n_jobs, part(progress, 0, middle))
    if is_wide.any():
        values[:, is_wide] = summarise(
            list(stack), shapes.shapes[is_wide], shapes.crs, n_jobs, part(progress, middle, 1)
        )
    _refuse_all_missing(shapes, stack, values)

    wanted = _wanted(values, drop) & ((kinds >= 0) | (drop == "none"))
    if not wanted.any():
        raise InputError("No feature has a value in every band.")
    empty = np.isnan(values).all(axis=0) & (kinds >= 0) & (len(stack) > 0)
    grids = {band.grid for band in stack}
    n_outside = (
        int(np.all([grid.cell_at(x[empty], y[empty], shapes.crs) < 0 for grid in grids], axis=0).sum()) if grids else 0
    )
    counts = {
        "have no place": (kinds < 0).sum(),
        "fell outside the rasters": n_outside,
        "fell on NoData": empty.sum() - n_outside,
    }
    told = " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    fate = "Their values are missing." if drop == "none" else "They are left out."
    warnings = [f"Of {len(kinds):,} features, {told}. {fate}"] if told else []
    warnings += _describe_incomplete(values, stack, drop, "Features")
    return Rows(np.flatnonzero(wanted), Shapes(shapes.shapes[wanted], shapes.crs), values[:, wanted], warnings, [])


def cell_rows(
    shapes: Shapes,
    stack: RasterStack,
    targets: Array | None,
    cell_size: float | None,
    most: int,
    drop: str,
    seed: int,
    n_jobs: int | None,
    progress: Progress,
    days: Array | None = None,
) -> Rows:
    """A row for each cell whose centre is in a polygon."""
    grid, random = stack.grid(cell_size), np.random.default_rng(seed)
    grid = replace(grid, crs=grid.crs or shapes.crs)
    if most < 0:
        raise InputError(f"The most samples of a class cannot be {most}.")
    classes_of = np.zeros(len(shapes.shapes)) if targets is None else targets
    overlaps = Overlaps(*shapes, grid, targets, days)
    pieces, counts = [], np.zeros(len(shapes.shapes), np.int64)
    for number, cells in cells_of(shapes.shapes, shapes.crs, grid, part(progress, 0, 0.4)):
        cells = overlaps.settle(number, cells)
        counts[number] += len(cells)
        # A polygon's cells with the lowest keys are a fair sample of it, whatever pieces it came in.
        keys = random.random(len(cells))
        some = np.argpartition(keys, _SPARE * most)[: _SPARE * most] if 0 < _SPARE * most < len(cells) else slice(None)
        pieces.append((np.full(len(keys[some]), number), cells[some], keys[some]))
        if not most and counts.sum() > MOST_ROWS:
            raise InputError(
                f"The polygons cover over {MOST_ROWS:,} cells. "
                "Limit the samples of each class, or set a larger cell size."
            )
    if not counts.any():
        raise InputError(
            f"No polygon holds the centre of a cell. The features cover {describe_extent(shapes.bounds, shapes.crs)}. "
            f"The rasters cover {grid.describe()}, in cells of {grid.cell_size[0]:g}."
        )
    owners, cells, keys = (np.concatenate(each) for each in zip(*pieces, strict=True))
    if most:
        drawn = spread(classes_of[owners], owners, keys, _SPARE * most)
        owners, cells, keys = owners[drawn], cells[drawn], keys[drawn]
    require_memory(400 * len(cells), f"a row for each of {len(cells):,} cells")
    x, y = grid.centres(*np.divmod(cells, grid.width))
    values = sample(stack, x, y, grid.crs, False, n_jobs, part(progress, 0.4, 1))
    _refuse_all_missing(shapes, stack, values)
    wanted = np.flatnonzero(_wanted(values, drop))
    if not len(wanted):
        raise InputError("No cell in the polygons has a value in every band.")
    n_on_no_data, n_wanted = int(np.isnan(values).all(axis=0).sum()), len(wanted)
    if most:
        wanted = wanted[spread(classes_of[owners[wanted]], owners[wanted], keys[wanted], most)]
    wanted = wanted[np.lexsort((cells[wanted], owners[wanted]))]

    warnings = []
    if overlaps.n_disputed:
        warnings.append(
            f"Cells in overlapping polygons that disagree on the target are left out: {overlaps.n_disputed:,}."
        )
    if n_barren := int((counts == 0).sum()):
        warnings.append(
            f"Of {len(counts):,} polygons, {n_barren:,} fell outside the rasters or hold no cell's centre of their own."
        )
    if n_on_no_data and drop != "none":
        warnings.append(f"Cells on NoData are left out: {n_on_no_data:,}.")
    warnings += _describe_incomplete(values if drop == "incomplete" else values[:, wanted], stack, drop, "Cells")
    notes = [f"{len(wanted):,} of the polygons' {counts.sum():,} cells are used: at most {most:,} for each class."]
    points = shapely.points(*reproject(x[wanted], y[wanted], grid.crs, shapes.crs))
    return Rows(
        owners[wanted], Shapes(points, shapes.crs), values[:, wanted], warnings, notes * (len(wanted) < n_wanted)
    )
