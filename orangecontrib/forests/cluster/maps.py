"""Computing the windows of a map on executors. They read the rasters themselves; the driver writes the map."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..engine.work import Progress, nth_part
from ..geo.grid import Window
from ..geo.map_job import MapJob, Piece, WindowRunner
from ..learners import EnsembleModel
from .connection import Connection
from .prediction import portable
from .sessions import connected

_WINDOWS_PER_SLOT = 4
_BYTES_PER_WAVE = 2**28


def on_spark(connection: Connection) -> WindowRunner:
    """For `predict_map(..., run_windows=)`. Every worker must see the rasters at the same paths."""

    def run(job: MapJob, windows: Sequence[Window], progress: Progress) -> Iterator[Piece]:
        with connected(connection, progress) as cluster:
            is_ours = isinstance(job.model, EnsembleModel)
            shared = cluster.share(replace(job, model=portable(job.model)) if is_ours else job)

            def compute(window: Window) -> Piece:
                if is_ours:
                    shared.value.model.n_jobs = 1  # a model that is unpickled takes every core
                return shared.value(window)

            # The driver holds one wave of results at a time, however large the map.
            cell_bytes = sum(product.blank(1).nbytes for product in job.products)
            window_bytes = cell_bytes * max(window.height * window.width for window in windows)
            size = max(1, min(cluster.slots * _WINDOWS_PER_SLOT, _BYTES_PER_WAVE // window_bytes))
            waves = [windows[start : start + size] for start in range(0, len(windows), size)]
            for number, wave in enumerate(waves):
                tasks = cluster.context.parallelize(wave, len(wave)).map(compute)
                yield from cluster.run(tasks.collect, nth_part(progress, number, len(waves)))

    return run
