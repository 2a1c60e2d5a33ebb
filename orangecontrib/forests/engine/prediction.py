"""What packed trees say about rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax

from . import masking
from .coding import Array, Matrix
from .errors import require_memory
from .mask_program import write_program
from .trees import Trees
from .walking import Walker
from .work import Progress, blocks, per_thread, run_all, silent

_BLOCK = 16_384  # rows that walk a deep tree together
_CELLS_PER_BLOCK = 2**22
_LEAVES_PER_CALL = 2**16


def predict(trees: Trees, x: Matrix, n_jobs: int | None = -1, progress: Progress = silent) -> Array:
    """Rows by outputs: class probabilities, or one column of values."""
    n_rows = x.shape[0]
    require_memory(8 * n_rows * trees.n_outputs, f"the prediction for {n_rows:,} rows")
    result = np.empty((n_rows, trees.n_outputs))
    if masking.suits(trees, n_rows):
        sums_of, tasks = masked_sums(trees), masking.whole_blocks(n_rows, block_size(trees), n_jobs)
        x = x.tocsr() if sp.issparse(x) else x
    else:
        walker = per_thread(lambda: Walker(min(block_size(trees), n_rows)))
        sums_of, (x, tasks) = lambda codes: leaf_sums(trees, codes, walker()), row_blocks(x, block_size(trees), n_jobs)

    def predict_rows(rows: slice) -> None:
        result[rows] = finish(trees, sums_of(encode_block(trees, x[rows])))

    run_all(predict_rows, tasks, n_jobs, progress)
    return result


def masked_sums(trees: Trees) -> Callable[[Array], Array]:
    """What gives the sums of leaves for codes, on any thread."""
    masker = per_thread(partial(masking.MaskWalker, trees, write_program(trees)))

    def sums_of(codes: Array) -> Array:
        sums, again = masker().sums(codes)
        if len(again):
            sums[again] = leaf_sums(trees, codes.take(again, axis=1), Walker(len(again)))
        return sums

    return sums_of


def apply(trees: Trees, x: Matrix, n_jobs: int | None = -1, progress: Progress = silent) -> Array:
    """Trees by rows: the leaf that each row reaches, numbered within its tree."""
    n_rows = x.shape[0]
    require_memory(4 * n_rows * len(trees), f"following {n_rows:,} rows through {len(trees):,} trees")
    result = np.empty((len(trees), n_rows), np.uint32)
    x, tasks = row_blocks(x, block_size(trees), n_jobs)

    def walk(rows: slice) -> None:
        codes = encode_block(trees, x[rows])
        result[:, rows] = Walker(codes.shape[1]).leaves(trees, slice(0, len(trees)), codes)

    run_all(walk, tasks, n_jobs, progress)
    return result


def staged_predictions(trees: Trees, x: Matrix, sizes: Sequence[int], n_jobs: int | None = -1) -> list[Array]:
    """What the first so many trees predict, for each of `sizes`. Each tree is walked once."""
    sums, found = np.zeros((x.shape[0], trees.n_outputs)), {}
    for start, stop in pairwise([0, *sorted(set(sizes))]):
        # As a mean, the trees of a stage come back free of the base and the softmax.
        sums += predict(replace(trees.between(start, stop), averaged=True), x, n_jobs) * (stop - start)
        found[stop] = finish(trees.between(0, stop), sums)
    return [found[size] for size in sizes]


def row_blocks(x: Matrix, size: int, n_jobs: int | None) -> tuple[Matrix, list[slice]]:
    """`x` in a form that slices by rows, and the slices."""
    return x.tocsr() if sp.issparse(x) else x, blocks(x.shape[0], size, n_jobs, smallest=256)


def block_size(trees: Trees) -> int:
    """As many rows as keep their codes small, and the block short enough to cancel."""
    return max(64, min(_BLOCK, _CELLS_PER_BLOCK // trees.codebook.n_features, 2**24 // len(trees)))


def encode_block(trees: Trees, x: Matrix) -> Array:
    """Codes of the variables that the trees test. The others' are undefined."""
    book = trees.codebook
    codes: Array = np.empty((book.n_features, x.shape[0]), book.code_type)
    book.encode_into(x, codes)
    return codes


def leaf_sums(trees: Trees, codes: Array, walker: Walker) -> Array:
    sums = np.zeros((codes.shape[1], trees.n_outputs))
    for which in blocks(len(trees), _LEAVES_PER_CALL // codes.shape[1]):
        walker.add_leaves(trees, which, codes, sums)
    return sums


def finish(trees: Trees, sums: Array) -> Array:
    """Predictions from sums of leaves, whose last axis is the outputs."""
    if trees.averaged:
        return sums / len(trees)
    margins = sums + trees.base
    return softmax(margins, axis=-1) if trees.n_outputs > 1 else margins
