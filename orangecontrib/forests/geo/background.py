"""Background points for presence-only records."""

from dataclasses import dataclass, replace

import numpy as np
import shapely
from Orange.data import DiscreteVariable, Table
from scipy.spatial import KDTree

from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.work import Progress, part, silent
from ..learners.presence import BACKGROUND, PRESENCE
from ..learners.tables import GROUP_KEY
from . import marks
from .columns import assemble
from .crs import describe_extent, on_earth, probes, reproject
from .distances import DistanceLayer, Ruler
from .features import Shapes, mark_places, place_columns, shapes_of
from .grid import Grid, apply
from .sampling import sample
from .stack import RasterStack

MOST_POINTS = 1_000_000
_MOST_TRIES = 20_000_000


@dataclass(frozen=True)
class Occurrences:
    table: Table  # presences, then background
    n_presences: int
    warnings: list[str]
    notes: list[str]


def background_points(
    presences: Table,
    rasters: RasterStack,
    count: int = 10_000,
    *,
    one_per_cell: bool = False,
    spacing: float = 0,
    buffer: float = 0,
    within: float = 0,
    seed: int = 0,
    progress: Progress = silent,
) -> Occurrences:
    """The presences and `count` points spread evenly by area over the cells that have data in every band.

    `one_per_cell` and `spacing` thin the presences. Background keeps `buffer` away from every record and,
    unless that is 0, stays `within` reach of one. Distances are in metres if a coordinate system is known.
    """
    if not 1 <= count <= MOST_POINTS:
        raise InputError(f"The number of background points must be from 1 to {MOST_POINTS:,}, not {count:,}.")
    if min(spacing, buffer, within) < 0 or 0 < within <= buffer:
        raise InputError("Distances cannot be negative, and the greatest one must be beyond the buffer.")
    records, grid, random = shapes_of(presences), rasters.grid(), np.random.default_rng(seed)
    records = Shapes(records.shapes, records.crs or grid.crs)
    grid, (x, y) = replace(grid, crs=grid.crs or records.crs), records.places()
    # Presences alone would have missing values, and a model would learn just that.
    usable = np.flatnonzero(~np.isnan(sample(rasters, x, y, records.crs, True)).any(axis=0))
    if not len(usable):
        raise InputError(
            f"No presence has data in every band. They cover {describe_extent(records.bounds, records.crs)}. "
            f"The rasters cover {grid.describe()}."
        )
    ruler = Ruler(DistanceLayer("presences", records.shapes, records.crs), grid.crs, grid.bounds)
    kept = random.permutation(usable)
    if one_per_cell:
        kept = kept[np.sort(np.unique(grid.cell_at(x[kept], y[kept], records.crs), return_index=True)[1])]
    if spacing:
        kept = kept[_spaced(ruler.in_space(x[kept], y[kept], records.crs), spacing)]
    kept = np.sort(kept)
    east, north = reproject(
        *_draw(rasters, grid, ruler, count, buffer, within, random, progress), grid.crs, records.crs
    )

    places = place_columns(Shapes(shapely.points(np.append(x[kept], east), np.append(y[kept], north)), records.crs))
    is_presence = np.arange(len(kept) + len(east)) < len(kept)
    target = DiscreteVariable("occurrence", [BACKGROUND, PRESENCE])
    target.attributes |= {
        marks.CELL_VALUES: {BACKGROUND: 0, PRESENCE: 1},
        marks.COLOURS: {BACKGROUND: "#d9d4c7", PRESENCE: "#1b7f4b"},
    }
    table = assemble([], [(target, is_presence)], places, presences, len(is_presence))
    table.attributes.pop(GROUP_KEY, None)

    warnings, notes = [], []
    if len(usable) < len(x):
        warnings.append(
            f"Of {len(x):,} presences, {len(x) - len(usable):,} fell outside or on NoData. They are left out."
        )
    if len(east) < count:
        warnings.append(f"So little of the rasters is eligible that only {len(east):,} background points were found.")
    if len(kept) < len(usable):
        notes.append(f"Thinning kept {len(kept):,} of {len(usable):,} presences.")
    return Occurrences(mark_places(table, places[0][0], records.crs), len(kept), warnings, notes)


def _spaced(places: Array, spacing: float) -> Array:
    """Keeps each point in turn, unless one that was kept is too near."""
    index, kept = KDTree(places), np.ones(len(places), np.bool_)
    for point in range(len(places)):
        if kept[point]:
            kept[index.query_ball_point(places[point], spacing * (1 - 1e-12))] = False
            kept[point] = True
    return kept


def _draw(
    rasters: RasterStack,
    grid: Grid,
    ruler: Ruler,
    count: int,
    buffer: float,
    within: float,
    random: np.random.Generator,
    progress: Progress,
) -> tuple[Array, Array]:
    """Anywhere in their cells, as records are. At the centres, their unblended values would give them away."""
    largest = np.fmax.reduce(_cell_areas(grid, *probes((0.5, 0.5, grid.width - 0.5, grid.height - 0.5), 101)))
    found, n_tried = np.zeros((2, 0)), 0
    while found.shape[1] < count and n_tried < _MOST_TRIES:
        share = max(found.shape[1] / count, n_tried / _MOST_TRIES)
        size = min(2**18, 4 * count + 2 * n_tried)
        n_tried += size
        columns, rows = random.random(size) * grid.width, random.random(size) * grid.height
        points = np.array(apply(grid.transform, columns, rows))[
            :, random.random(size) * largest <= _cell_areas(grid, columns, rows)
        ]
        progress(share)
        if buffer or within:
            distances = ruler.from_many_points(points[0], points[1], -1, part(progress, share, share))
            points = points[:, (distances >= buffer) & (distances <= (within or np.inf))]
        values = sample(rasters, points[0], points[1], grid.crs, True, -1, part(progress, share, share))
        found = np.hstack([found, points[:, ~np.isnan(values).any(axis=0)]])
    if not found.shape[1]:
        raise InputError("There is no place for background points. Loosen the distances, or check the rasters.")
    return found[0, :count], found[1, :count]


def _cell_areas(grid: Grid, columns: Array, rows: Array) -> Array:
    """Proportional to the ground that a cell covers at each place."""
    return grid.ground_areas(columns, rows) if on_earth(grid.crs) else np.ones(len(columns))
