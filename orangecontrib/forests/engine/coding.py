"""Values become small integer codes, on which trees are both grown and walked.

A variable has ascending *edges*. A value's code is the number of edges at or below it, so a
missing value has code 0. A category must equal an edge; any other is missing too.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .errors import require_memory
from .jit import kernel, unsigned
from .work import Progress, blocks, in_parallel, part, run_all, silent

Array = np.ndarray
#: Rows by variables: a float64 array or a scipy sparse matrix, whose absent entries are zeros.
Matrix = Any

_CHUNK = 256  # rows searched in lockstep
# Every node copies its rows' flags, which pays only if they are neither few nor very many.
_FEWEST_FLAGS, _MOST_FLAGS = 4, 512


@dataclass(frozen=True)
class Codebook:
    edges: Array  # of all variables, one after another
    starts: Array  # where each variable's edges begin, and one past the last
    categorical: Array

    @classmethod
    def of(cls, edges: list[Array], categorical: Array) -> "Codebook":
        starts = np.cumsum([0, *map(len, edges)], dtype=np.int64)
        return cls(np.concatenate(edges, dtype=np.float64), starts, categorical)

    @property
    def n_features(self) -> int:
        return len(self.categorical)

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    @cached_property
    def code_type(self) -> type:
        return np.uint16 if self.sizes.max() < 2**16 else np.uint32

    def edges_of(self, feature: int) -> Array:
        return self.edges[self.starts[feature] : self.starts[feature + 1]]

    def encode(self, x: Matrix, n_jobs: int | None = 1, progress: Progress = silent) -> Array:
        """Codes as variables by rows. Variables without edges are left at 0."""
        n_rows = x.shape[0]
        require_memory(n_rows * self.n_features * 4, f"{n_rows:,} rows of {self.n_features:,} variables")
        codes: Array = np.zeros((self.n_features, n_rows), self.code_type)
        x = x.tocsr() if sp.issparse(x) else x

        def encode_block(rows: slice) -> None:
            self.encode_into(x[rows], codes, rows.start)

        cells = 2**20 // self.n_features + 1
        run_all(encode_block, blocks(n_rows, cells, n_jobs, cells // 16), n_jobs, progress)
        return codes

    def encode_into(self, x: Matrix, codes: Array, first_row: int = 0) -> None:
        scratch = np.empty(_CHUNK), np.empty(_CHUNK, np.uint64)
        _encode(_any_layout(dense(x)), self.edges, self.starts, self.categorical, codes, first_row, *scratch)


class Ranks(NamedTuple):
    """Training data in which each value is replaced by its rank among its variable's values."""

    codes: Array  # variables by rows
    values: Array  # the distinct values: the edges of the codebook
    starts: Array
    categorical: Array
    has_missing: Array
    mostly_lowest: Array  # as in one-hot columns and counts
    #: Rows by words. A variable of two or three values has a bit for each value but the lowest.
    flags: Array
    first_flag: Array  # each variable's first bit, or -1


def rank(x: Matrix, categorical: Array, n_jobs: int | None = 1, progress: Progress = silent) -> Ranks:
    n_rows, n_features = x.shape
    by_column = x.tocsc() if sp.issparse(x) else x

    def distinct(features: slice) -> list[Array]:
        columns = np.array(dense(by_column[:, features]).T, order="C")
        columns.sort(axis=1)
        keep = ~np.isnan(columns)
        keep[:, 1:] &= columns[:, 1:] != columns[:, :-1]
        return [column[kept] for column, kept in zip(columns, keep, strict=True)]

    width = 2**19 // n_rows + 1
    groups = in_parallel(distinct, blocks(n_features, width, n_jobs, width // 8), n_jobs, part(progress, 0, 0.5))
    book = Codebook.of([values for group in groups for values in group], categorical)
    return ranks_of(book.encode(x, n_jobs, part(progress, 0.5, 1)), book)


def ranks_of(codes: Array, book: Codebook) -> Ranks:
    mostly_lowest = (codes[:, :: codes.shape[1] // 256 + 1] == 1).mean(axis=1) > 0.5
    has_missing = codes.min(axis=1) == 0
    n_flags = np.where((book.sizes <= 3) & ~has_missing & ~book.categorical, book.sizes - 1, 0)
    n_flags[np.cumsum(n_flags) > _MOST_FLAGS] = 0
    if n_flags.sum() < _FEWEST_FLAGS:
        n_flags[:] = 0
    first_flag = np.where(n_flags > 0, np.cumsum(n_flags) - n_flags, -1)
    words = np.zeros((-(-n_flags.sum() // 64), codes.shape[1]), np.uint64)
    for feature in np.flatnonzero(n_flags):
        for code, bit in enumerate(range(first_flag[feature], first_flag[feature] + n_flags[feature]), 2):
            words[bit // 64] |= (codes[feature] == code) * np.uint64(1 << bit % 64)
    flags = np.array(words.T, order="C")
    return Ranks(codes, book.edges, book.starts, book.categorical, has_missing, mostly_lowest, flags, first_flag)


def dense(x: Matrix) -> Array:
    return np.asarray(x.toarray() if sp.issparse(x) else x, dtype=np.float64)


def _any_layout(x: Array) -> Array:
    """A view that numba types alike whatever the order of `x`, so that it compiles once."""
    return np.broadcast_to(x, (2, *x.shape))


@kernel
def _encode(
    x: Array,
    all_edges: Array,
    starts: Array,
    categorical: Array,
    codes: Array,
    first_row: int,
    values: Array,
    positions: Array,
) -> None:
    for start in range(0, x.shape[1], _CHUNK):
        count = min(_CHUNK, x.shape[1] - start)
        for feature in range(len(categorical)):
            edges = all_edges[starts[feature] : starts[feature + 1]]
            if len(edges) == 0:
                continue
            column = x[0, start:, feature]
            for i in range(count):
                values[i] = column[i]
                positions[i] = 0
            # One step of a binary search for every row in turn: no branches, no waiting on loads.
            remaining = len(edges)
            while remaining > 1:
                half = unsigned(remaining // 2)
                for i in range(count):
                    positions[i] += half * unsigned(edges[positions[i] + half] <= values[i])
                remaining -= remaining // 2
            out = codes[feature, first_row + start :]
            if categorical[feature]:
                for i in range(count):
                    out[i] = (positions[i] + unsigned(1)) * (edges[positions[i]] == values[i])
            else:
                for i in range(count):
                    out[i] = positions[i] + unsigned(edges[positions[i]] <= values[i])
