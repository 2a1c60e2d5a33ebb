"""Fitting a series' cells tile by tile, in child processes, while the next tile is read."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.work import Progress, blocks, in_parallel, in_stoppable_threads, nth_part, thread_count
from . import cold
from .cells import covered
from .change_file import PeriodFile
from .grid import Window
from .observations import Observations

_OBSERVATIONS_PER_TASK = 2**14  # a fraction of a second
_FEWEST_CELLS = 8  # in a task


def fit_tiles(
    observations: Observations,
    file: PeriodFile,
    polygons: Array | None,
    options: cold.Options,
    tally: Counter[str],
    n_jobs: int | None,
    progress: Progress,
) -> Iterator[tuple[Window, Array]]:
    """Each tile's periods, on the images' own scale. `tally` counts the observed, fitted and changed cells."""
    grid, days, fitters, most_clear = file.grid, observations.days, cold.Fitters(), 0
    tiles, none = grid.whole.tiles(file.side, file.side), np.zeros(0, cold.period_type(len(observations.names)))

    def read(tile: Window, check: Progress) -> tuple[Array, Array]:
        """Cells by days by bands, and each wanted cell's number of observations."""
        wanted = np.ones(1, np.bool_) if polygons is None else covered([p for p in polygons if p], tile).ravel()
        if not wanted.any():
            return np.zeros(0), np.zeros(1, np.intp)
        values = observations.read(grid, tile, n_jobs, check)
        return values, np.count_nonzero(values[:, :, 0], axis=1) * wanted

    def fit(values: Array, cells: Array, step: Progress) -> Array:
        tasks = [cells[some] for some in blocks(len(cells), _OBSERVATIONS_PER_TASK // len(days), n_jobs, _FEWEST_CELLS)]
        # Always on threads, so that this one is free to cancel. The children go on to serve the next tile.
        found = in_parallel(
            lambda some: fitters.fit(days, some, values[some], options),
            tasks,
            n_jobs,
            fitters.closing_on_cancel(step),
            interrupt=lambda: None,
        )
        return np.concatenate([none, *(found if tasks else ())])

    try:
        fitters.start(min(thread_count(n_jobs), grid.height * grid.width // _FEWEST_CELLS), cold.load)
        with closing(in_stoppable_threads(read, tiles, progress, n_jobs=1, lead=1)) as read_tiles:
            for done, (values, n_clear) in enumerate(read_tiles):
                cells, most_clear = np.flatnonzero(n_clear >= cold.FEWEST_OBSERVATIONS), max(most_clear, n_clear.max())
                periods = _rescaled(fit(values, cells, nth_part(progress, done, len(tiles))), observations)
                tally["observed"] += int(np.count_nonzero(n_clear))
                tally["fitted"] += len(np.unique(periods["cell"]))
                tally["changed"] += len(np.unique(periods["cell"][periods["broken"] > 0]))
                yield tiles[done], periods
    except ChildProcessError as error:
        raise InputError("pyxccd keeps crashing on these images. Check their scale, or reinstall it.") from error
    finally:
        fitters.close()
    if not tally["fitted"]:
        raise InputError(
            f"No cell could be analysed. Each needs {cold.FEWEST_OBSERVATIONS} clear observations within the scale, "
            f"and the best has {most_clear}. Check the cloud mask and the scale, or add images."
        )


def _rescaled(periods: Array, observations: Observations) -> Array:
    """In place, from pyxccd's scale."""
    low, high = np.transpose(observations.ranges)
    step = (high - low) / cold.FULL_SCALE
    periods["coefficients"] *= step[:, None]
    periods["coefficients"][:, :, 0] += low
    periods["rmse"] *= step
    periods["magnitude"] *= step
    return periods
