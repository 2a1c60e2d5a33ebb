"""The one way to run long work: a progress callback that cancels by raising."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from itertools import accumulate, islice, pairwise
from typing import TypeVar

import joblib

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Called often with the share done, 0 to 1, on the caller's thread. Raising stops the work.
Progress = Callable[[float], object]


class Cancelled(Exception):
    """What a progress callback raises to stop the work."""


def silent(_share: float) -> None:
    """The progress callback of a caller that does not care."""


def part(progress: Progress, start: float, end: float) -> Progress:
    """The callback for a step that takes the whole from `start` to `end`."""
    return lambda share: progress(start + share * (end - start))


def nth_part(progress: Progress, index: int, count: int) -> Progress:
    """The callback for one of `count` equal steps."""
    return part(progress, index / count, (index + 1) / count)


def stages(progress: Progress, weights: Sequence[float]) -> list[Progress]:
    """A callback for each of several steps, which take time in these proportions."""
    ends = [end / sum(weights) for end in accumulate(weights, initial=0)]
    return [part(progress, start, end) for start, end in pairwise(ends)]


_cores = cache(joblib.cpu_count)


def thread_count(n_jobs: int | None) -> int:
    """Threads for scikit-learn's `n_jobs`: -1 is every core, -2 all but one, None is one."""
    n_jobs = n_jobs or 1
    return n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)


def per_thread(make: Callable[[], Result]) -> Callable[[], Result]:
    """A getter of scratch space that each thread makes once."""
    local = threading.local()

    def get() -> Result:
        if not hasattr(local, "made"):
            local.made = make()
        return local.made

    return get


def blocks(count: int, largest: int, n_jobs: int | None = 1, smallest: int = 1) -> list[slice]:
    """Cut `range(count)` into equal slices, so that all threads end together."""
    threads = thread_count(n_jobs)
    n_blocks = -(-count // (max(largest, 1) * threads)) * threads
    size = max(-(-count // max(n_blocks, 1)), min(smallest, largest), 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def in_parallel(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    n_jobs: int | None,
    progress: Progress = silent,
    interrupt: Callable[[], object] | None = None,
    lead: int = 4,
) -> Generator[Result, None, None]:
    """Yield `task(item)` for each item, in order, computed on a pool of threads.

    `interrupt` asks running tasks to end early. Give it if one task can take long.
    Each thread runs at most `lead` tasks ahead of the consumer, so that results do not pile up.
    """
    threads = min(thread_count(n_jobs), len(items))
    if threads <= 1 and interrupt is None:
        for done, item in enumerate(items):
            progress(done / len(items))
            yield task(item)
        return

    pool = ThreadPoolExecutor(threads, thread_name_prefix="forests")
    submitted = (pool.submit(task, item) for item in items)
    ahead: deque[Future[Result]] = deque(islice(submitted, lead * threads))
    try:
        for done in range(len(items)):
            progress(done / len(items))
            while not wait([ahead[0]], timeout=0.05).done:
                progress(done / len(items))
            ahead.extend(islice(submitted, 1))
            yield ahead.popleft().result()
    finally:
        if interrupt is not None:
            interrupt()
        pool.shutdown(cancel_futures=True)


def run_all(
    task: Callable[[Item], object],
    items: Sequence[Item],
    n_jobs: int | None,
    progress: Progress = silent,
) -> None:
    """Run tasks that write their results in place."""
    deque(in_parallel(task, items, n_jobs, progress), maxlen=0)


def in_stoppable_threads(
    task: Callable[[Item, Progress], Result],
    items: Sequence[Item],
    progress: Progress = silent,
    n_jobs: int | None = -1,
    lead: int = 4,
) -> Generator[Result, None, None]:
    """As `in_parallel`, for long tasks. Each gets a callback that raises once the run has ended."""
    ended = threading.Event()

    def check(_share: float) -> None:
        if ended.is_set():
            raise Cancelled

    return in_parallel(lambda item: task(item, check), items, n_jobs, progress, ended.set, lead)
