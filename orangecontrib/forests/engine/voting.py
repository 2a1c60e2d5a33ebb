"""A forest's winning classes alone, which takes less work than their probabilities do."""

import numpy as np

from . import masking
from .coding import Array, Matrix
from .prediction import block_size, encode_block, predict, row_blocks
from .trees import Trees
from .walking import Walker
from .work import Progress, blocks, per_thread, run_all, silent

#: Shares of the trees after which rows are checked. On maps most rows are settled at the first.
_STAGES = (0.54, 0.72)
_TREES_PER_CALL = 4


def winners(trees: Trees, x: Matrix, n_jobs: int | None = -1, progress: Progress = silent) -> Array:
    """Equals `predict(...).argmax(axis=1)` for a forest with one class target."""
    if masking.suits(trees, x.shape[0]):
        return predict(trees, x, n_jobs, progress).argmax(axis=1)
    result, size = np.empty(x.shape[0], np.intp), min(block_size(trees), x.shape[0])
    x, tasks = row_blocks(x, size, n_jobs)
    walker = per_thread(lambda: Walker(size))

    def decide(block: slice) -> None:
        result[block] = _by_walking(trees, encode_block(trees, x[block]), walker())

    run_all(decide, tasks, n_jobs, progress)
    return result


def _by_walking(trees: Trees, codes: Array, walker: Walker) -> Array:
    """Each tree gives out one vote, so a class that has over half of all votes cannot be overtaken."""
    result, rows = np.empty(codes.shape[1], np.intp), np.arange(codes.shape[1])
    sums, start = np.zeros((len(rows), trees.n_outputs)), 0
    for end in (*(int(share * len(trees)) + 1 for share in _STAGES), len(trees)):
        for some in blocks(end - start, _TREES_PER_CALL * block_size(trees) // len(rows)):
            walker.add_leaves(trees, slice(start + some.start, start + some.stop), codes, sums)
        result[rows] = leading = (sums / len(trees) if end == len(trees) else sums).argmax(axis=1)
        votes = sums.ravel().take(leading + np.arange(0, sums.size, trees.n_outputs))
        is_open = np.flatnonzero(votes <= len(trees) * 0.5001)
        if end == len(trees) or not len(is_open):
            break
        rows, codes, sums, start = rows[is_open], codes.take(is_open, axis=1), sums[is_open], end
    return result
