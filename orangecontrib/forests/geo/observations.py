"""The clear observations of a series, on the scale that pyxccd takes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby, islice

import numpy as np

from ..engine.coding import Array
from ..engine.errors import InputError, listed
from ..engine.work import Progress, blocks, in_parallel, nth_part, silent
from ..learners.matching import match_names
from .clouds import CODINGS, clear_cells, guess_coding, is_mask_name, looks_like_fmask
from .cold import FEWEST_OBSERVATIONS, FULL_SCALE, MOST_BANDS, YEAR
from .dates import iso
from .grid import Grid, Window
from .sampling import read_window
from .series import MASK, Scene, Series
from .stack import Band, RasterStack

Range = tuple[float, float]

#: The values that are valid in common products. Others are saturated or fill, and left out.
SCALES: dict[str, tuple[str, Range]] = {
    "fraction": ("Reflectance, 0 to 1", (0, 1)),
    "index": ("Index, −1 to 1", (-1, 1)),
    "byte": ("8 bits, 0 to 255", (0, 256)),
    "reflectance": ("Reflectance × 10,000", (0, 10_000)),
    "landsat": ("Landsat Collection 2", (0.2 / 2.75e-5, 1.2 / 2.75e-5)),
    "scaled index": ("Index × 10,000", (-10_000, 10_000)),
}
#: One year starts the first curve, and a break needs observations after it.
FEWEST_DAYS = 2 * YEAR - 31

_PROBED_SCENES = 48
_VALUES_PER_READ = 2**23


@dataclass(frozen=True, eq=False)
class Observations:
    scenes: list[Scene]
    names: list[str]
    ranges: list[Range]  # of each band: what becomes 0 and 10,000
    mask: str | None
    coding: str
    grid: Grid
    warnings: list[str]

    @cached_property
    def days(self) -> Array:
        return np.unique([scene.day for scene in self.scenes])

    @property
    def bands(self) -> list[Band]:
        return [band for scene in self.scenes for band in scene.bands.values()]

    @property
    def screening(self) -> tuple[int, int]:
        """Clouds are bright in green, and shadows dark in shortwave infrared."""
        names, last = [name.replace("_", "") for name in self.names], len(self.names) - 1
        green = ("green", "b3" if "b11" in names else "b2")
        infrared = ("swir1", "swir16", "swir", "b11", "b5", "nir")
        first = next((names.index(name) for name in green if name in names), 0)
        return first, next((names.index(name) for name in infrared if name in names), last)

    def read_scenes(
        self, grid: Grid, window: Window, n_jobs: int | None, progress: Progress
    ) -> Iterator[tuple[Array, Array, Array]]:
        """For each scene: cells by bands as they are and as pyxccd takes them, and the cells that can be used."""
        low, high = np.transpose(self.ranges)
        for layers in _read_scenes(self.scenes, grid, window, n_jobs, progress):
            values = np.array(layers[: len(self.names)], np.float64).T
            scaled = np.rint((values - low) * (FULL_SCALE / (high - low)))
            usable = ((scaled > 0) & (scaled < FULL_SCALE)).all(axis=1)
            yield values, scaled, usable & clear_cells(layers[-1], self.coding) if self.mask else usable

    def read(self, grid: Grid, window: Window, n_jobs: int | None = -1, progress: Progress = silent) -> Array:
        """Cells by days by bands; zero where there is no observation. Of a day's images, the first clear one counts."""
        result = np.zeros((window.height * window.width, len(self.days), len(self.names)), np.int16)
        pieces = self.read_scenes(grid, window, n_jobs, progress)
        for scene, (_, scaled, usable) in zip(self.scenes, pieces, strict=True):
            layer = result[:, np.searchsorted(self.days, scene.day)]
            usable &= layer[:, 0] == 0
            layer[usable] = scaled[usable]
        return result


def _read_scenes(
    scenes: Sequence[Scene], grid: Grid, window: Window, n_jobs: int | None, progress: Progress
) -> Iterator[list[Array]]:
    """Each scene's layers. Scenes in one file are read together, since a file of many bands is slow to open."""
    batches = []
    for _, run in groupby(scenes, lambda scene: id(next(iter(scene.bands.values())).source)):
        together = list(run)
        most = _VALUES_PER_READ // (window.height * window.width * len(together[0].bands)) + 1
        batches += [together[some] for some in blocks(len(together), most)]

    def read(batch: list[Scene]) -> list[list[Array]]:
        layers = iter(read_window((band for scene in batch for band in scene.bands.values()), grid, window, True))
        return [list(islice(layers, len(scene.bands))) for scene in batch]

    return chain.from_iterable(in_parallel(read, batches, n_jobs, progress))


def choose_observations(
    series: Series,
    bands: Sequence[str] | None = None,
    mask: str | None = "auto",
    coding: str = "auto",
    scale: str = "auto",
    progress: Progress = silent,
) -> Observations:
    """`mask` names a band, `coding` is a key of CODINGS and `scale` one of SCALES. "auto" goes by names and values.

    `bands` defaults to all but masks and the thermal one, which follows the weather more than the land.
    """
    if coding not in (*CODINGS, "auto") or scale not in (*SCALES, "auto"):
        raise InputError(f"Unknown choice among coding={coding!r} and scale={scale!r}.")
    _require_length(series.scenes)
    probe = _probe(series, progress)
    if mask == "auto":
        mask = _default_mask(series, probe)
    mask = _named(series, [mask])[0] if mask else None
    if bands is None:
        bands = [name for name in series.common_names if not is_mask_name(name) and name != "thermal"]
    names = [name for name in _named(series, bands) if name != mask]
    if not 1 <= len(names) <= MOST_BANDS:
        raise InputError(f"Choose from 1 to {MOST_BANDS} bands to analyse, not {len(names)}.")

    needed = [*names, *filter(None, [mask])]
    scenes = [Scene(day, {n: own[n] for n in needed}) for day, own in series.scenes if set(needed) <= set(own)]
    warnings = list(series.warnings)
    if lacking := [scene for scene in series.scenes if not set(needed) <= set(scene.bands)]:
        absent = listed(name for name in needed if any(name not in scene.bands for scene in lacking))
        warnings.append(f"Images without {absent} are left out: {len(lacking):,}, first on {iso(lacking[0].day)}.")
    _require_length(scenes, warnings)
    clear = np.ones(len(probe[names[0]]), np.bool_)
    if mask:
        if coding == "auto":
            band = scenes[0].bands[mask]
            coding = guess_coding(mask if mask != MASK else band.name, "HLS" in str(band.source.files), probe[mask])
        clear = clear_cells(probe[mask], coding)
    seen = {name: probe[name][clear & ~np.isnan(probe[name])] for name in names}
    ranges = _ranges(seen) if scale == "auto" else [SCALES[scale][1]] * len(names)
    for (name, values), (low, high) in zip(seen.items(), ranges, strict=True):
        if len(values) and (share := np.mean((values <= low) | (values >= high))) > 0.1:
            warnings.append(f"{share:.0%} of '{name}' is not between {low:g} and {high:g}, and is left out.")
    grid = RasterStack(band for scene in scenes for band in scene.bands.values()).grid()
    return Observations(scenes, names, ranges, mask, coding, grid, warnings)


def _named(series: Series, wanted: Sequence[str]) -> list[str]:
    names = series.band_names
    places = match_names(wanted, names)
    if None in places:
        raise InputError(f"The images have no band '{wanted[places.index(None)]}'. They have {listed(names, 12)}.")
    return list(dict.fromkeys(names[place] for place in places if place is not None))


def _require_length(scenes: Sequence[Scene], causes: Sequence[str] = ()) -> None:
    days = sorted({scene.day for scene in scenes})
    if len(days) < FEWEST_OBSERVATIONS or days[-1] - days[0] < FEWEST_DAYS:
        extent = f", from {iso(days[0])} to {iso(days[-1])}" if days else ""
        needs = (
            f"Change detection needs at least {FEWEST_OBSERVATIONS} dates over two years or more. "
            f"This series has {len(days):,}{extent}."
        )
        advice = ["To classify a short series, connect it to Extract Variables: each date becomes a variable."]
        raise InputError(" ".join([needs, *(causes or advice)]))


def _probe(series: Series, progress: Progress) -> dict[str, Array]:
    """Each band's values in some rows of some scenes, at the same places for all."""
    scenes = series.scenes[:: -(-len(series.scenes) // _PROBED_SCENES)]
    found: dict[str, list[Array]] = {name: [] for name in series.band_names}
    grid = RasterStack(band for scene in scenes for band in scene.bands.values()).grid()
    rows, width = sorted({grid.height * sixth // 6 for sixth in (1, 3, 5)}), min(grid.width, 1024)
    for done, row in enumerate(rows):
        strip, step = Window(row, (grid.width - width) // 2, 1, width), nth_part(progress, done, len(rows))
        for scene, layers in zip(scenes, _read_scenes(scenes, grid, strip, -1, step), strict=True):
            own = dict(zip(scene.bands, layers, strict=True))
            for name, pieces in found.items():
                pieces.append(own.get(name, np.full(width, np.nan)))
    return {name: np.concatenate(pieces) for name, pieces in found.items()}


def _default_mask(series: Series, probe: dict[str, Array]) -> str | None:
    names = [name for name in series.band_names if name == MASK] or [n for n in series.band_names if is_mask_name(n)]
    names = [name for name in names if re.search("fmask|qa_pixel|scl", name)] or names
    if len(names) > 1:
        raise InputError(f"Choose the cloud mask: {listed(names)} could each be it.")
    unnamed = (name for name in series.common_names[1:] if looks_like_fmask(probe[name]) and (probe[name] % 255).any())
    return names[0] if names else next(unnamed, None)


def _ranges(seen: dict[str, Array]) -> list[Range]:
    """One scale for all bands if there is one, else one for each."""

    def fits(name: str, bounds: Range) -> bool:
        if not len(seen[name]):
            return True
        # Unmasked fill and saturation must not decide.
        low, high = np.percentile(seen[name], [2, 95])
        is_index = bool(re.search(r"nd[a-z]i|evi|nbr|savi", name, re.IGNORECASE))
        is_resolved = high == low or high - low >= (bounds[1] - bounds[0]) / 200
        return bool(bounds[0] <= low and high <= bounds[1] and is_resolved and (bounds[0] < 0 or not is_index))

    def own(name: str) -> Range:
        low, high = np.percentile(seen[name], [2, 95]) if len(seen[name]) else (0, 1)
        stretched = float(low - 2 * (high - low) - 1e-9), float(high + 2 * (high - low) + 1e-9)
        return next((each for key, (_, each) in SCALES.items() if key != "byte" and fits(name, each)), stretched)

    shared = next((each for _, each in SCALES.values() if all(fits(name, each) for name in seen)), None)
    return [shared or own(name) for name in seen]
