"""From a model and rasters to a map on disk."""

import copy
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from Orange.base import Model
from Orange.data import ContinuousVariable, DiscreteVariable, Table, Variable

from ..analysis.applicability import Applicability, fit_applicability
from ..analysis.intervals import quantile_name, tails
from ..analysis.ranges import IN_RANGE
from ..analysis.thresholds import cutoff_for
from ..engine.coding import Array
from ..engine.errors import InputError, listed
from ..engine.work import Progress, in_stoppable_threads, part, silent, thread_count
from ..learners.files import PathLike
from ..learners.model import EnsembleModel
from ..learners.presence import presence_class
from . import marks
from .cells import on_grid
from .crs import describe_extent, extent_of
from .distances import DistanceLayer
from .features import Shapes, distance_layers, files_of, shapes_of
from .feeds import assumed_crs, find_feeds, ruler_for
from .grid import Grid, Window, common_grid, overlap
from .map_job import MapJob, WindowRunner
from .stack import Band, RasterStack, by_source
from .writing import Product, windows_of, write_products


@dataclass(frozen=True)
class MapResult:
    rasters: RasterStack  # the map, then the layers beside it
    n_cells: int  # that have a prediction
    warnings: list[str]
    notes: list[str]


def predict_map(
    model: Model,
    rasters: RasterStack | None,
    path: PathLike,
    distances: Sequence[Table] | Mapping[str, Table] = (),
    *,
    chosen: Mapping[str, str] | None = None,
    constants: Mapping[str, float | str] | None = None,
    cell_size: float | None = None,
    area: Table | None = None,
    interval: float | None = None,
    probabilities: bool = False,
    applicability: bool = False,
    threshold: float | None = None,
    training: Table | None = None,
    n_jobs: int | None = -1,
    run_windows: WindowRunner | None = None,
    progress: Progress = silent,
) -> MapResult:
    """Write the prediction to a GeoTIFF, a band for each target, and any further layers to files beside it.

    Variables are found by name, but for those that `chosen` names a layer for or that `constants` holds.
    `area` has polygons to keep to. `interval` is a share such as 0.9. `threshold` is the probability from which
    presence, or the second of two classes, is mapped; for presence it defaults to the best on held-out rows.
    `training` is a saved model's training data, for `applicability`. `run_windows` replaces the local threads.
    """
    stack, layers = rasters or RasterStack(), distance_layers(distances)
    if not model.domain.class_vars:
        raise InputError("The model has no target to map.")
    feeds = find_feeds(model, stack, layers, chosen or {}, constants or {})
    bands = [feed for feed in feeds.values() if isinstance(feed, Band)]
    used = stack.select(name for name in stack.names if name in {band.name for band in bands}) or stack
    outline = None if area is None else shapes_of(area)
    stored = _grid(used, cell_size, outline)
    grid, polygons = within(replace(stored, crs=stored.crs or assumed_crs(feeds)), outline)
    windows = windows_of(grid, (source for source, _ in by_source(bands)), len(bands), n_jobs)

    levels = _levels(model, interval, part(progress, 0, 0.02))
    trust = fit_applicability(model, training, progress=part(progress, 0.02, 0.04)) if applicability else None
    cutoff, notes = cutoff_for(model, threshold, training, part(progress, 0.04, 0.05))
    probabilities = (probabilities or presence_class(model) is not None) and any(
        v.is_discrete for v in model.domain.class_vars
    )
    if isinstance(model, EnsembleModel):
        model = copy.copy(model)
        model.n_jobs = min(thread_count(n_jobs), 1 + 2 * thread_count(n_jobs) // len(windows))
    job = MapJob(
        model,
        grid,
        {v: ruler_for(v, feed, grid) if isinstance(feed, DistanceLayer) else feed for v, feed in feeds.items()},
        _products(model, levels, probabilities, trust),
        levels,
        probabilities,
        cutoff,
        trust,
        polygons,
    )
    counts: Counter[tuple[str, str]] = Counter()

    def pieces() -> Iterator[tuple[Window, list[Array]]]:
        run = run_windows or partial(in_stoppable_threads, n_jobs=n_jobs)
        for window, piece in zip(windows, run(job, windows, part(progress, 0.05, 1)), strict=True):
            counts.update(piece.counts)
            yield window, piece.cells
        if not counts["predicted", ""]:
            raise InputError(
                f"No cell has data in all of {listed(used.names)}{' within the area' * (area is not None)}."
            )
        progress(1)

    inputs = [*stack.files, *(file for layer in layers for file in layer.files), *(files_of(area) if area else ())]
    with closing(pieces()) as computed:  # type: ignore[type-var]
        written = write_products(Path(path), replace(grid, crs=stored.crs), job.products, computed, inputs, n_jobs)
    if stored.crs is None:
        notes.append("The rasters have no coordinate system, so the map has none.")
    return _result(written, counts, trust, notes)


def _grid(stack: RasterStack, cell_size: float | None, area: Shapes | None) -> Grid:
    if len(stack):
        return stack.grid(cell_size)
    if area is None or not cell_size:
        raise InputError("A map needs rasters for its extent and cell size, or else an area and a cell size.")
    west, south, east, north = area.bounds
    height, width = (max(1, int(np.ceil(np.nan_to_num(side) / cell_size))) for side in (north - south, east - west))
    return common_grid({"area": Grid(area.crs, Affine(cell_size, 0, west, 0, -cell_size, north), height, width)})


def within(grid: Grid, area: Shapes | None) -> tuple[Grid, Array | None]:
    """The part of the grid that the area reaches, and the area in that part's columns and rows."""
    if area is None:
        return grid, None
    if area.kind != "polygons":
        raise InputError(f"The area of interest must be polygons, not {area.kind}.")
    polygons = area.shapes[shapely.get_dimensions(area.shapes) == 2]
    cropped = grid.cropped(overlap(extent_of(on_grid(polygons, area.crs, grid)), (0, 0, grid.width, grid.height)))
    if cropped is None:
        raise InputError(
            f"The area of interest ({describe_extent(area.bounds, area.crs)}) "
            f"holds no cell of the rasters ({grid.describe()})."
        )
    return cropped, on_grid(polygons, area.crs, cropped)


def _levels(model: Model, interval: float | None, progress: Progress) -> list[float]:
    if interval is None:
        return []
    if not isinstance(model, EnsembleModel):
        raise InputError("Intervals need a model from Random Forest or Boosted Trees.")
    levels = tails(interval)
    model.quantiles(np.zeros((1, len(model.variables))), levels, progress)  # calibrates once, before the threads
    return levels


def _products(model: Model, levels: list[float], probabilities: bool, trust: Applicability | None) -> list[Product]:
    targets = model.domain.class_vars
    # Values that vary this much, or this little, are beyond float32.
    variance = float(np.min(model.figure("target_variance"))) if isinstance(model, EnsembleModel) else 1.0
    wide = not 1e-60 < variance < 1e60
    products = [Product("", targets, wide)]
    for level in levels:
        suffix = f"_{quantile_name(level)}"
        products.append(Product(suffix, [target.copy(name=target.name + suffix) for target in targets], wide))
    if probabilities:
        names = [f"{target.name} ({label})" for target in targets if target.is_discrete for label in target.values]
        products.append(Product("_probability", [ContinuousVariable(name) for name in names], repeats=True))
    return products + [Product(f"_{each.name}", [_styled(each)]) for each in (trust.outputs if trust else [])]


def _styled(variable: Variable) -> Variable:
    """Zero is 'no' or 'none' in the layers on where to trust a map."""
    if isinstance(variable, DiscreteVariable):
        variable.attributes[marks.CELL_VALUES] = {label: value for value, label in enumerate(variable.values)}
        variable.attributes[marks.COLOURS] = {"no": "#d1495b", "yes": "#7fb9a8", IN_RANGE: "#d9d9d9"}
    return variable


def _result(
    written: RasterStack, counts: Counter[tuple[str, str]], trust: Applicability | None, notes: list[str]
) -> MapResult:
    n_cells, warnings = counts["predicted", ""], []

    def tell(what: str) -> str:
        found = [(name, count) for (kind, name), count in counts.most_common() if kind == what and count]
        return ", ".join(f"{count:,} in '{name}'" for name, count in found[:5]) + ", and more" * (len(found) > 5)

    if told := tell("unseen"):
        warnings.append(
            f"Cells with categories that were not in the training data are treated as missing there: {told}."
        )
    if trust is not None and trust.dissimilarity is None:
        warnings.append("A saved model needs its training data for the dissimilarity and the area of applicability.")
    elif trust is not None and trust.dissimilarity is not None:
        share, limit = counts["applicable", ""] / n_cells, trust.dissimilarity.threshold
        notes.append(f"{share:.1%} of the map is in the area of applicability (dissimilarity up to {limit:.3f}).")
    if told := tell("out of range"):
        notes.append(f"Cells out of the training range: {told}.")
    return MapResult(written, n_cells, warnings, notes)
