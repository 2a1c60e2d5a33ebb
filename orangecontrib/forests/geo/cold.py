"""pyxccd's COLD algorithm, in child processes.

pyxccd holds the GIL, crashes on some series, and silences every warning of the process that imports it.
The children import this module, so it must stay quick to import.
"""

from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from .children import Children

MOST_BANDS = 12
#: With fewer clear observations pyxccd detects nothing, and its flexible mode crashes.
FEWEST_OBSERVATIONS = 24
#: pyxccd takes whole numbers strictly between zero and this, and multiplies its slopes by it.
FULL_SCALE = 10_000
YEAR = 365.25

_MOST_PERIODS = 40  # pyxccd's buffer
_MOST_CRASHES = 30


class Options(NamedTuple):
    probability: float
    consecutive: int
    penalty: float
    screening: tuple[int, int]  # the bands in which missed clouds and shadows are looked for


def is_installed() -> bool:
    return find_spec("pyxccd") is not None


def period_type(n_bands: int) -> np.dtype[Any]:
    """`start` and `end` are the first and the last day fitted. `broken` is the day of the break, or 0."""
    whole = [(name, "<i4") for name in ("cell", "start", "end", "broken", "observations")]
    by_band = [("coefficients", "<f4", (n_bands, 8)), ("rmse", "<f4", (n_bands,)), ("magnitude", "<f4", (n_bands,))]
    return np.dtype([*whole, *by_band])


def load() -> None:
    import pyxccd  # noqa: F401


def fit_cells(days: Any, cells: Any, values: Any, options: Options) -> Any:
    """The periods of cells, from values of cells by days by bands in which zero is no observation."""
    import pyxccd

    kind = period_type(values.shape[2])
    found = [np.zeros(0, kind)]
    for cell, series in zip(cells, values, strict=True):
        clear = series[:, 0] > 0
        if clear.sum() < FEWEST_OBSERVATIONS:
            continue
        try:
            fitted = pyxccd.cold_detect_flex(
                days[clear],
                series[clear],
                np.zeros(clear.sum(), np.int64),
                options.penalty,
                options.probability,
                options.consecutive,
                tmask_b1_index=options.screening[0] + 1,
                tmask_b2_index=options.screening[1] + 1,
            )
        except Exception as error:
            if type(error) is Exception:  # its way to say that no curve fits
                continue
            raise
        if len(fitted) > _MOST_PERIODS:
            continue
        periods = np.zeros(len(fitted), kind)
        periods["cell"], periods["start"], periods["end"] = cell, fitted["t_start"], fitted["t_end"]
        # At the end of a series, a break with too few observations to confirm it has a lower probability.
        periods["broken"] = np.where(fitted["change_prob"] == 100, fitted["t_break"], 0)
        periods["observations"], periods["coefficients"] = fitted["num_obs"], fitted["coefs"]
        periods["rmse"], periods["magnitude"] = fitted["rmse"], fitted["magnitude"]
        found.append(periods)
    return np.concatenate(found)


class Fitters(Children):
    _n_crashes = 0

    def fit(self, days: Any, cells: Any, values: Any, options: Options) -> Any:
        """As `fit_cells`. A cell that crashes pyxccd gets no periods, and does not cost hours of others."""
        try:
            return self.call(fit_cells, days, cells, values, options)
        except ChildProcessError:
            self._n_crashes += 1
            if self._n_crashes > _MOST_CRASHES:
                raise
        if len(cells) == 1:
            return np.zeros(0, period_type(values.shape[2]))
        halves = slice(len(cells) // 2), slice(len(cells) // 2, None)
        return np.concatenate([self.fit(days, cells[half], values[half], options) for half in halves])
