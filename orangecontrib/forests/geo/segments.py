"""Classifying by segment: segments with their attributes, and the ones that training samples label."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd
import shapely
from Orange.data import ContinuousVariable, Domain, Table

from ..engine.coding import Array
from ..engine.errors import InputError, listed
from ..engine.work import Progress, part, silent
from ..learners.files import PathLike
from ..learners.tables import GROUP_KEY, group_column
from .cells import batches, cells_of
from .columns import Column, assemble, columns_in
from .crs import describe_extent, reproject
from .extraction import Extraction, band_column
from .features import CRS_KEY, POLYGON_COLUMN, Shapes, mark_places, place_columns, shapes_of
from .fields import assign_fields
from .sampling import sample
from .segment_attributes import ATTRIBUTES, SegmentSource, measure_segments
from .segmenting import MAKING, Segmenter, choose_segmenter
from .stack import Band, RasterStack, unique_names

#: Of the training cells in a segment, the share that its class must have.
CLEAR_MAJORITY = 2 / 3


@dataclass(frozen=True)
class Segments:
    rasters: RasterStack  # a band for each attribute: what Predict Map takes
    warnings: list[str]

    @property
    def source(self) -> SegmentSource:
        return cast(SegmentSource, self.rasters.bands[0].source)

    def __len__(self) -> int:
        return len(self.source.ids)

    def columns(self, places: Array | slice = slice(None)) -> list[Column]:
        return [band_column(band, self.source.values[band.index, places], "segment") for band in self.rasters]

    def table(self) -> Table:
        """A row for each segment, with its id and its centre."""
        source = self.source
        variables = [variable for variable, _ in self.columns()]
        metas = [ContinuousVariable("segment", 0), ContinuousVariable("x"), ContinuousVariable("y")]
        places = np.column_stack([source.ids, *source.grid.centres(*source.centres)])
        values = source.values[[band.index for band in self.rasters]].T
        table = Table.from_numpy(Domain(variables, None, metas), values, metas=places)
        table.name, table.attributes = "segments", {CRS_KEY: source.grid.crs or ""}
        return table


def true_colours(stack: RasterStack) -> list[Band]:
    """The red, green and blue bands, if the file or their names tell them."""
    named = {band.channel or band.name.casefold(): band for band in reversed(stack.bands)}
    return [named[name] for name in ("red", "green", "blue")] if {"red", "green", "blue"} <= set(named) else []


def attribute_bands(segmenter: Segmenter, additional: RasterStack | None) -> tuple[list[Band], list[Band]]:
    """The bands for the colour, and those for means and deviations. New segments use their own image too."""
    image, extra = segmenter.image, additional or RasterStack()
    numeric = [band for band in (image + extra if segmenter.method in MAKING else extra) if not band.categorical]
    distinct = list({(band.source.files or id(band.source), band.index): band for band in numeric[::-1]}.values())[::-1]
    if segmenter.method == "ids":
        return true_colours(extra), distinct
    return true_colours(image) or (list(image) if len(image) in (1, 3) else []), distinct


def find_segments(
    image: RasterStack | Segmenter,
    path: PathLike,
    additional: RasterStack | None = None,
    *,
    method: str = "auto",
    detail: int = 10,
    size: int = 30,
    attributes: Collection[str] = tuple(ATTRIBUTES),
    ids: Band | None = None,
    n_jobs: int | None = -1,
    progress: Progress = silent,
) -> Segments:
    """Read or make segments, and measure them. Ids go to the GeoTIFF `path`, unless the image holds them.

    `method` is a key of METHODS; `choose_segmenter` tells of the next two. `ids` are those of an earlier call.
    """
    segmenter = image if isinstance(image, Segmenter) else choose_segmenter(image, method, detail, size)
    middle = 0 if ids or segmenter.method == "ids" else 0.8
    ids = ids or segmenter.ids(path, n_jobs, part(progress, 0, middle), (additional or RasterStack()).files)
    colours, others = attribute_bands(segmenter, additional)
    rasters = measure_segments(ids, colours, others, attributes, n_jobs, part(progress, middle, 1))
    skipped = [band.name for band in additional or () if band.categorical]
    warnings = [f"Categorical bands have no mean, and are left out: {listed(skipped)}."] * bool(skipped)
    return Segments(rasters, warnings)


def label_segments(
    segments: Segments, features: Table, n_jobs: int | None = -1, progress: Progress = silent
) -> Extraction:
    """A training row for each segment that the samples label.

    A class claims a segment if it covers half of it, or if one of its samples has more cells there than elsewhere.
    It gets the segment if it has two thirds of the training cells in it. Other claimed segments are left out.
    """
    features = features if features.domain.class_vars else assign_fields(features)
    if not features.domain.has_discrete_class:
        raise InputError("The training samples need a categorical target, such as a field 'classname'.")
    source, shapes, target = segments.source, shapes_of(features), features.domain.class_var
    classes = features.get_column(target)
    shapes = Shapes(_only(shapes.shapes, ~np.isnan(classes)), shapes.crs or source.grid.crs)
    cells = _training_cells(source, shapes, n_jobs, progress)
    cells["class"] = classes[cells["sample"]]
    won, n_claimed = _settle(cells, source.counts)
    if won.empty:
        raise InputError(
            "No segment has a clear class: samples of different classes share them. Make smaller segments."
        )

    rows, places = won["sample"].to_numpy(), won["segment"].to_numpy()
    x, y = source.grid.centres(*np.divmod(won["cell"].to_numpy(), source.grid.width))
    located = place_columns(Shapes(shapely.points(*reproject(x, y, source.grid.crs, shapes.crs)), shapes.crs))
    metas = [(ContinuousVariable("segment", 0), source.ids[places]), (ContinuousVariable(POLYGON_COLUMN, 0), rows + 1)]
    if (group := group_column(features)) is not None and group.name not in ("segment", POLYGON_COLUMN):
        metas += columns_in(features, [group], rows)
    taken = [variable.name for variable, _ in [*segments.columns(places), *metas, *located]]
    label = target if target.name not in taken else target.copy(name=unique_names([target.name], taken)[0])
    table = assemble(segments.columns(places), [(label, classes[rows])], metas + located, features, len(rows))
    table.attributes[GROUP_KEY] = metas[-1][0].name

    counts = {
        "Segments that classes dispute are left out": n_claimed - len(won),
        "Samples that have no class or are outside the segments": len(features) - cells["sample"].nunique(),
    }
    warnings = [f"{what}: {count:,}." for what, count in counts.items() if count]
    if lost := [name for code, name in enumerate(target.values) if code in classes and code not in classes[rows]]:
        warnings.append(f"No segment is labelled {listed(lost)}. Add samples, or make smaller segments.")
    return Extraction(mark_places(table, located[0][0], shapes.crs), rows, warnings)


def _only(shapes: Array, kept: Array) -> Array:
    return np.where(kept, shapes, np.array(None))


def _training_cells(source: SegmentSource, shapes: Shapes, n_jobs: int | None, progress: Progress) -> pd.DataFrame:
    """Each sample's cells, with their segments. A polygon that holds no cell's centre has the cell it lies in."""
    grid, (x, y) = source.grid, shapes.places()
    is_wide = shapely.get_type_id(shapes.shapes) > shapely.GeometryType.POINT
    pieces = list(batches(cells_of(_only(shapes.shapes, is_wide), shapes.crs, grid, progress), 2**22))
    has_cells = np.isin(np.arange(len(x)), np.concatenate([[], *(np.unique(owners) for owners, _ in pieces)]))
    own_cells = grid.cell_at(x, y, shapes.crs)
    small = np.flatnonzero(~has_cells & (own_cells >= 0))
    frames = []
    for owners, cells in [*pieces, (small, own_cells[small])]:
        ids = sample(
            [replace(source.band, categorical=True)], *grid.centres(*np.divmod(cells, grid.width)), None, True, n_jobs
        )
        frames.append(pd.DataFrame({"sample": owners, "cell": cells, "segment": source.places(ids)}))
    found = pd.concat(frames, ignore_index=True)
    if not (found["segment"] >= 0).any():
        raise InputError(
            f"No sample with a class is in a segment. They cover {describe_extent(shapes.bounds, shapes.crs)}. "
            f"The segments cover {grid.describe()}."
        )
    return found[found["segment"] >= 0].copy()


def _settle(cells: pd.DataFrame, sizes: Array) -> tuple[pd.DataFrame, int]:
    """Each labelled segment with its main sample and a cell of that, and the number of claimed segments."""
    pairs = cells.groupby(["segment", "class", "sample"])["cell"].agg(n="size", cell="first").reset_index()
    pairs["is_home"] = pairs["n"] == pairs.groupby("sample")["n"].transform("max")
    by_class = pairs.sort_values("n", ascending=False, kind="stable").groupby(["segment", "class"])
    claims = by_class.agg(sample=("sample", "first"), cell=("cell", "first"), is_home=("is_home", "any"))
    claims["n"] = cells.groupby(["segment", "class"])["cell"].nunique()  # overlaps count once
    claims = claims.reset_index()
    is_claim = claims["is_home"] | (2 * claims["n"] >= sizes[claims["segment"]])
    is_clear = claims["n"] >= CLEAR_MAJORITY * claims.groupby("segment")["n"].transform("sum") - 1e-9
    return claims[is_claim & is_clear], claims["segment"][is_claim].nunique()
