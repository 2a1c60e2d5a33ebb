"""The areas of a map's classes, and a stratified random sample of its cells."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from Orange.data import ContinuousVariable, DiscreteVariable, StringVariable, Table

from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.work import Progress, in_parallel, silent
from .columns import assemble
from .crs import definition, in_degrees, on_earth
from .features import Shapes, mark_places, place_columns
from .grid import Grid, Window
from .stack import Band, unique_names

#: Fields of a sample. They are read back from users' files, and fit a shapefile.
STRATUM, STRATUM_AREA, REFERENCE = "stratum", "strat_area", "reference"
MOST_CLASSES = 250

_SIDE = 1024
_PROBES = 33


@dataclass(frozen=True)
class Census:
    band: Band
    values: Array  # of the classes' cells, in order
    labels: list[str]
    counts: Array
    areas: Array

    @property
    def unit(self) -> str:
        return "ha" if on_earth(self.band.grid.crs) else "square map units"


def cell_areas(grid: Grid, window: Window) -> float | Array:
    """Hectares on the ground. They differ from cell to cell in degrees, and in projections such as Web Mercator."""
    nominal = float(abs(grid.transform.determinant))
    if not on_earth(grid.crs):
        return nominal
    rows, columns = (np.linspace(0, side - 1, min(side, _PROBES)) for side in window[2:])
    areas = grid.ground_areas(*np.meshgrid(columns + window.column + 0.5, rows + window.row + 0.5)) / 1e4
    nominal *= definition(grid.crs).axis_info[0].unit_conversion_factor ** 2 / 1e4
    # UTM and national grids are true within a percent, and their users expect cells × cell size².
    if np.isnan(areas).all() or (not in_degrees(grid.crs) and np.nanmax(np.abs(areas / nominal - 1)) < 0.01):
        return nominal

    def weights(probed: Array, side: int) -> Array:
        return np.array([np.interp(np.arange(side), probed, unit) for unit in np.eye(len(probed))])

    areas = np.nan_to_num(areas, nan=np.nanmean(areas))
    return (weights(rows, window.height).T @ areas @ weights(columns, window.width)).ravel()


def take_census(band: Band, n_jobs: int | None = -1, progress: Progress = silent) -> Census:
    def refuse_numbers(values: Array) -> None:
        if len(values) > MOST_CLASSES or (values % 1).any():
            raise InputError(f"'{band.name}' is no class map: it has fractions, or over {MOST_CLASSES} values.")

    def count(window: Window) -> pd.DataFrame:
        codes, values = pd.factorize(band.source.read([band.index], window).ravel())
        refuse_numbers(values)
        cells, areas = np.bincount(codes + 1, minlength=len(values) + 1)[1:], cell_areas(band.grid, window)
        totals = cells * areas if isinstance(areas, float) else np.bincount(codes + 1, areas, len(values) + 1)[1:]
        return pd.DataFrame({"cells": cells, "area": totals}, values.astype(np.float64))

    windows = band.grid.whole.tiles(_SIDE, _SIDE)
    totals = pd.concat(in_parallel(count, windows, n_jobs, progress)).groupby(level=0).sum()
    if totals.empty:
        raise InputError(f"Every cell of '{band.name}' is NoData.")
    values = totals.index.to_numpy()
    refuse_numbers(values)
    return Census(
        band, values, unique_names(map(band.label, values)), totals["cells"].to_numpy(), totals["area"].to_numpy()
    )


def allocate(census: Census, total: int, least: int) -> Array:
    """Points for each class: by area, but at least `least`, and no more than it has cells."""
    if least < 2 or total < 1:
        raise InputError("Each class needs at least two points for a confidence interval.")
    floor, total = np.minimum(least, census.counts), min(total, census.counts.sum())
    low, high = 0.0, total / census.areas.min()
    for _ in range(200):  # the density of points at which the sizes add up
        middle = (low + high) / 2
        low, high = (
            (low, middle) if np.clip(middle * census.areas, floor, census.counts).sum() > total else (middle, high)
        )
    wanted = np.clip(low * census.areas, floor, census.counts)
    sizes = np.floor(wanted + 1e-9).astype(np.int64)
    sizes[np.argsort(sizes - wanted, kind="stable")[: max(total - sizes.sum(), 0)]] += 1
    return sizes


def expected_margin(census: Census, sizes: Array, accuracy: float = 0.8) -> float:
    """Half the 95% interval of the overall accuracy, if each class turns out this accurate."""
    shares = census.areas / census.areas.sum()
    return float(1.96 * np.sqrt(np.sum(shares**2 * accuracy * (1 - accuracy) / np.maximum(sizes - 1, 1))))


def draw_sample(
    census: Census,
    total: int = 500,
    least: int = 50,
    seed: int = 0,
    n_jobs: int | None = -1,
    progress: Progress = silent,
) -> Table:
    """Cell centres in random order, with an empty field to label. With one seed, a larger sample holds a smaller."""
    band, grid, sizes = census.band, census.band.grid, allocate(census, total, least)
    # Each class takes its cells with the lowest keys. Those above this limit have no real chance.
    spare = sizes + 10 * np.sqrt(sizes) + 50
    limits = np.append(np.where(4 * spare < census.counts, spare / census.areas, np.inf), -1)

    def candidates(window: Window) -> pd.DataFrame:
        codes, values = pd.factorize(band.source.read([band.index], window).ravel())
        strata = np.append(np.searchsorted(census.values, values), -1)[codes]
        keys = np.random.default_rng([seed, window.row, window.column]).random(len(codes)) / cell_areas(grid, window)
        cells = np.flatnonzero(keys < limits[strata])
        rows, columns = np.divmod(cells, window.width)
        return pd.DataFrame(
            {"stratum": strata[cells], "key": keys[cells], "row": rows + window.row, "column": columns + window.column}
        )

    drawn = pd.concat(in_parallel(candidates, grid.whole.tiles(_SIDE, _SIDE), n_jobs, progress)).sort_values("key")
    drawn = drawn[drawn.groupby("stratum").cumcount().to_numpy() < sizes[drawn["stratum"]]]
    drawn = drawn.sample(frac=1, random_state=seed)  # so that a part that is labelled is a random sample too
    strata = drawn["stratum"].to_numpy()
    places = place_columns(Shapes(shapely.points(*grid.centres(*drawn[["row", "column"]].to_numpy().T)), grid.crs))
    metas = [
        (ContinuousVariable("point_id", 0), np.arange(1, len(drawn) + 1)),
        (StringVariable(REFERENCE), np.full(len(drawn), "", object)),
        (DiscreteVariable(STRATUM, census.labels), strata),
        (ContinuousVariable(STRATUM_AREA), census.areas[strata]),
    ]
    table = assemble([], [], metas + places, Table(), len(drawn))
    table.name = "sample"
    return mark_places(table, places[0][0], grid.crs)
