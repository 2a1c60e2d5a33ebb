"""The result of change detection on disk: each cell's stable periods, a tile at a time, in a zip of arrays."""

import json
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.coding import Array
from ..engine.errors import InputError
from ..learners.files import writing
from .cold import FULL_SCALE, YEAR
from .dated import DatedSource
from .dates import decimal_year
from .grid import Grid, Window
from .stack import Source

#: What each band gives for a day. The level is the curve without its seasons, and the trend is its change in a year.
TERMS = ("level", "trend", "cos1", "sin1", "cos2", "sin2", "cos3", "sin3", "rmse")
BREAK_LAYERS = ("break_count", "first_break", "last_break")

_ABOUT = "about.json"


def curve(coefficients: Array, days: Array) -> Array:
    """One band's fitted values."""
    angles = 2 * np.pi / YEAR * np.outer([1, 2, 3], days)
    trend = coefficients[0] + coefficients[1] * (days / FULL_SCALE)
    return trend + coefficients[2::2] @ np.cos(angles) + coefficients[3::2] @ np.sin(angles)


def stored_fingerprint(path: Path) -> str | None:
    """None if the file is not a change analysis."""
    try:
        with zipfile.ZipFile(path) as archive:
            return str(json.loads(archive.read(_ABOUT))["fingerprint"])
    except (OSError, KeyError, ValueError, zipfile.BadZipFile):
        return None


def stored_counts(path: Path) -> dict[str, int]:
    with zipfile.ZipFile(path) as archive:
        return dict(json.loads(archive.read(_ABOUT))["counts"])


def write_periods(path: Path, tiles: Iterable[tuple[Window, Array]], about: dict[str, Any]) -> None:
    """`about` is written last, so that it can count what the tiles held."""
    with writing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for tile, periods in tiles:
            with archive.open(f"{tile.row}_{tile.column}.npy", "w") as member:
                np.save(member, periods)
        archive.writestr(_ABOUT, json.dumps(about))


@dataclass(frozen=True, eq=False)
class PeriodFile:
    path: Path
    fingerprint: str
    grid: Grid
    side: int  # of a tile
    #: The last tile read: samples of many dates ask for the same one again.
    _latest: dict[Window, Array] = field(default_factory=dict)

    def _tile(self, tile: Window) -> Array:
        if (periods := self._latest.get(tile)) is None:
            try:
                with zipfile.ZipFile(self.path) as archive:
                    if json.loads(archive.read(_ABOUT))["fingerprint"] != self.fingerprint:
                        raise ValueError("it now holds another analysis")
                    with archive.open(f"{tile.row}_{tile.column}.npy") as member:
                        periods = np.lib.format.read_array(member)
            except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
                raise InputError(f"Cannot read {self.path}: {error}. Delete it and detect changes again.") from error
            self._latest.clear()
            self._latest[tile] = periods
        return periods

    def periods(self, window: Window) -> Iterable[tuple[Array, Array]]:
        """Tile by tile: the periods in a window, by cell and then by date, and each one's cell in the window."""
        (top, bottom), (left, right) = window.ranges
        for row in range(top - top % self.side, bottom, self.side):
            for column in range(left - left % self.side, right, self.side):
                periods = self._tile(Window(row, column, self.side, self.side))
                rows, columns = np.divmod(periods["cell"], min(self.side, self.grid.width - column))
                rows, columns = rows + row - top, columns + column - left
                inside = (rows >= 0) & (rows < window.height) & (columns >= 0) & (columns < window.width)
                yield periods if inside.all() else periods[inside], (rows * window.width + columns)[inside]


def holding(periods: Array, day: int) -> Array:
    """Which periods hold a day. Each reaches back to the break before it, and on to its own or to the next period."""
    has_next = np.append(periods["cell"][1:] == periods["cell"][:-1], False)
    until = np.where(has_next, np.roll(periods["start"], -1), np.iinfo(np.int32).max)
    until = np.where(periods["broken"] > 0, periods["broken"], until)
    return (np.where(np.roll(has_next, 1), np.roll(until, 1), 0) <= day) & (day < until)


@dataclass(frozen=True, eq=False)
class Coefficients(DatedSource):
    """For each band, the TERMS of the period that holds a day."""

    file: PeriodFile
    grid: Grid
    span: tuple[int, int]
    day: int
    files: tuple[Path, ...] = ()
    block: tuple[int, int] = (256, 256)

    def on(self, day: int) -> DatedSource:
        return replace(self, day=day)

    def read(self, indexes: Sequence[int], window: Window) -> Array:
        result = np.full((len(indexes), window.height * window.width), np.nan, np.float32)
        for periods, cells in self.file.periods(window):
            if not len(periods):
                continue
            chosen = holding(periods, self.day)
            terms = np.dstack([periods["coefficients"][chosen], periods["rmse"][chosen]]).astype(np.float64)
            terms[..., 0] += terms[..., 1] * (self.day / FULL_SCALE)
            terms[..., 1] *= YEAR / FULL_SCALE
            result[:, cells[chosen]] = terms.reshape(len(terms), terms.shape[1] * len(TERMS)).T[list(indexes)]
        return result.reshape(-1, window.height, window.width)


@dataclass(frozen=True, eq=False)
class Breaks(Source):
    """The BREAK_LAYERS. Dates are years with fractions, which any GIS can colour."""

    file: PeriodFile
    grid: Grid

    def read(self, indexes: Sequence[int], window: Window) -> Array:
        result = np.full((len(BREAK_LAYERS), window.height * window.width), np.nan, np.float32)
        for periods, cells in self.file.periods(window):
            result[0, cells], is_broken = 0, periods["broken"] > 0
            days, places = np.unique(periods["broken"][is_broken], return_inverse=True)
            years = np.array([decimal_year(day) for day in days], np.float32)[places]
            np.add.at(result[0], cells[is_broken], 1)
            np.fmin.at(result[1], cells[is_broken], years)
            np.fmax.at(result[2], cells[is_broken], years)
        return result[list(indexes)].reshape(-1, window.height, window.width)
