"""Continuous change detection: a dated stack becomes each cell's stable periods and the breaks between them."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from Orange.data import ContinuousVariable, Table

from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.work import Progress, in_parallel, part, silent
from ..learners.files import PathLike, writing
from . import cold
from .change_file import (
    BREAK_LAYERS,
    TERMS,
    Breaks,
    Coefficients,
    PeriodFile,
    stored_counts,
    stored_fingerprint,
    write_periods,
)
from .change_fitting import fit_tiles
from .clouds import CODINGS
from .dated import describe_span
from .dates import iso
from .features import shapes_of
from .grid import Grid, Window
from .mapping import within
from .observations import SCALES, Observations, choose_observations
from .series import date_entries, find_series
from .stack import Band, RasterStack
from .writing import Product, copy_map, windows_of, write_products

SUFFIX = ".changes"
HOW_TO_INSTALL = (
    "Change Detection needs the pyxccd package. Under Options > Add-ons, choose 'Add more…' and type pyxccd, "
    'or run: pip install "Orange3-Forests[ccdc]"'
)

_VALUES_PER_TILE = 2**26


class History(NamedTuple):
    """One cell through time."""

    days: Array
    values: Array  # days by bands
    is_used: Array
    periods: Array

    def frame(self, band: int) -> pd.DataFrame:
        periods = self.periods
        return pd.DataFrame(
            {
                "From": [iso(day) for day in periods["start"]],
                "To": [iso(day) for day in periods["end"]],
                "Break": [iso(day) if day else "" for day in periods["broken"]],
                "Clear": periods["observations"],
                "RMSE": periods["rmse"][:, band],
                "Change": np.where(periods["broken"] > 0, periods["magnitude"][:, band], np.nan),
            }
        )


@dataclass(frozen=True)
class ChangeAnalysis:
    #: Coefficients and RMSE. They depend on a date, which samples and maps give; until then it is the last.
    rasters: RasterStack
    breaks: RasterStack
    observations: Observations
    file: PeriodFile
    counts: Mapping[str, int]  # of cells: "observed", "fitted" and "changed"
    warnings: list[str]

    def periods(self, row: int, column: int) -> Array:
        return next(iter(self.file.periods(Window(row, column, 1, 1))))[0]

    def history(self, row: int, column: int, progress: Progress = silent) -> History:
        observed = read_history(self.observations, self.file.grid, row, column, progress)
        return observed._replace(periods=self.periods(row, column))

    def save(self, path: PathLike) -> list[Path]:
        """Copy the periods to another .changes file, and the breaks beside it."""
        path, inputs = _free_path(path), self.rasters.files
        breaks = copy_map(self.breaks, self.file.path.stem, path.with_suffix(".tif"), inputs)
        _copy(self.file.path, path)
        return [path, *breaks]

    def facts(self) -> dict[str, object]:
        counts = {"Cells analysed": self.counts["fitted"], "Cells with a break": self.counts["changed"]}
        return describe_observations(self.observations) | counts


def describe_observations(observations: Observations) -> dict[str, object]:
    days, labels = observations.days, {bounds: label for label, bounds in SCALES.values()}
    scales = (labels.get(bounds, f"{bounds[0]:.4g} to {bounds[1]:.4g}") for bounds in observations.ranges)
    return {
        "Dates": f"{len(days):,}, {describe_span((days[0], days[-1]))}",
        "Bands": ", ".join(observations.names),
        "Scale": "; ".join(dict.fromkeys(scales)),
        "Cloud mask": f"{observations.mask} ({CODINGS[observations.coding].label})" if observations.mask else "none",
    }


def read_history(observations: Observations, grid: Grid, row: int, column: int, progress: Progress = silent) -> History:
    """Without periods, for a cell that is not analysed yet."""
    scenes, cell = observations.scenes, Window(row, column, 1, 1)
    read = observations.read_scenes(grid, cell, -1, progress)
    values, _, is_used = (np.concatenate(each) for each in zip(*read, strict=True))
    days = np.array([scene.day for scene in scenes])
    return History(days, values, is_used, np.zeros(0, cold.period_type(len(observations.names))))


def detect_changes(
    images: RasterStack | Observations,
    path: PathLike,
    masks: RasterStack | None = None,
    *,
    dates: Mapping[str, str] | None = None,
    bands: Sequence[str] | None = None,
    mask: str | None = "auto",
    coding: str = "auto",
    scale: str = "auto",
    area: Table | None = None,
    probability: float = 0.99,
    consecutive: int = 6,
    penalty: float = 20,
    earlier: Sequence[Path] = (),
    n_jobs: int | None = -1,
    progress: Progress = silent,
) -> ChangeAnalysis:
    """Write the periods to a .changes file, unless it has this very analysis, and the breaks to a GeoTIFF beside it.

    `dates` corrects the dates of files or bands, by name; `choose_observations` tells of the next four.
    A break is `consecutive` observations in a row that the curve leaves unexplained with this `probability`.
    If one of the `earlier` files has this analysis, it is copied.
    """
    if not cold.is_installed():
        raise InputError(HOW_TO_INSTALL)
    if not (0 < probability < 1 and consecutive in range(1, 12) and penalty >= 0):
        raise InputError("The probability is between 0 and 1, a break needs 1 to 11 observations, the penalty is ≥ 0.")
    path = _free_path(path)
    if isinstance(images, RasterStack):
        series = find_series(date_entries(images, masks, dates))
        images = choose_observations(series, bands, mask, coding, scale, part(progress, 0, 0.01))
    grid, polygons = within(images.grid, None if area is None else shapes_of(area))
    options = cold.Options(float(probability), int(consecutive), float(penalty), images.screening)
    side = next((s for s in (128, 64, 32) if s * s * len(images.days) * len(images.names) <= _VALUES_PER_TILE), 16)
    file = PeriodFile(path, _fingerprint(images, grid, polygons, options), grid, side)
    if same := next((each for each in (path, *earlier) if stored_fingerprint(each) == file.fingerprint), None):
        _copy(same, path)
    else:
        tally: Counter[str] = Counter()
        about: dict[str, object] = {"fingerprint": file.fingerprint, "bands": images.names, "counts": tally}
        about |= {"crs": grid.crs, "transform": grid.transform[:6], "shape": (grid.height, grid.width), "tile": side}
        tiles = fit_tiles(images, file, polygons, options, tally, n_jobs, part(progress, 0.01, 0.99))
        with closing(tiles):  # type: ignore[type-var]
            write_periods(path, tiles, about)

    inputs = list(dict.fromkeys(each for band in images.bands for each in band.source.files))
    source = Coefficients(
        file, grid, (int(images.days[0]), int(images.days[-1])), int(images.days[-1]), (path, *inputs)
    )
    names = (f"{name}_{term}" for name in images.names for term in TERMS)
    rasters = RasterStack(Band(name, source, index) for index, name in enumerate(names))
    breaks, counts = _write_breaks(file, inputs, part(progress, 0.99, 1)), stored_counts(path)
    warnings = list(images.warnings)
    if n_unfitted := counts["observed"] - counts["fitted"]:
        warnings.append(
            f"Cells with no curve are NoData: {n_unfitted:,}. "
            f"Each needs {cold.FEWEST_OBSERVATIONS} clear observations within the scale."
        )
    return ChangeAnalysis(rasters, breaks, images, file, counts, warnings)


def _free_path(path: PathLike) -> Path:
    path = Path(path).absolute()
    if path.suffix != SUFFIX or (path.exists() and stored_fingerprint(path) is None):
        raise InputError(f"Cannot keep the analysis in {path}. Choose a new file whose name ends in {SUFFIX}.")
    return path


def _copy(original: Path, path: Path) -> None:
    if stored_fingerprint(original) != stored_fingerprint(path):
        with writing(path) as temporary:
            shutil.copyfile(original, temporary)


def _fingerprint(observations: Observations, grid: Grid, polygons: Array | None, options: cold.Options) -> str:
    def stamp(band: Band) -> object:
        files = [
            (each.name, each.stat().st_size, each.stat().st_mtime_ns) for each in band.source.files if each.exists()
        ]
        return files or np.random.default_rng().random(), band.index, band.grid  # nothing tells if others are the same

    stamps = [(scene.day, [stamp(band) for band in scene.bands.values()]) for scene in observations.scenes]
    outlines = None if polygons is None else [each and each.wkb for each in polygons]
    chosen = observations.names, observations.ranges, observations.mask, observations.coding
    return hashlib.sha256(repr((stamps, chosen, grid, tuple(grid.transform), outlines, options)).encode()).hexdigest()


def _write_breaks(file: PeriodFile, inputs: list[Path], progress: Progress) -> RasterStack:
    source, product = Breaks(file, file.grid), Product("", [ContinuousVariable(name) for name in BREAK_LAYERS])
    windows = windows_of(file.grid, [source], len(BREAK_LAYERS))
    layers = in_parallel(lambda window: [source.read(range(len(BREAK_LAYERS)), window)], windows, 1, progress)
    path = file.path.with_name(f"{file.path.stem}_breaks.tif")
    return write_products(path, file.grid, [product], zip(windows, layers, strict=True), inputs)
