"""Values become small integer codes, on which trees are both grown and walked.

A variable has ascending *edges*. A value's code is the number of edges at or below it, so a
missing value has code 0. A category must equal an edge; any other is missing too.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from .errors import require_memory
from .jit import inlined, kernel, unsigned
from .lanes import LANES, aligned_zeros, count, load
from .work import Progress, blocks, run_all, silent

Array = np.ndarray
#: Rows by variables: a float64 array or a scipy sparse matrix, whose absent entries are zeros.
Matrix = Any

LOWEST_EDGE = np.finfo(np.float64).min  # a numeric variable's first: it parts missing from present

_CHUNK = 128  # rows searched in lockstep
_FORK = LANES + 1  # so many ways part at each step of a search


@dataclass(frozen=True)
class Codebook:
    edges: Array  # of all variables, one after another
    starts: Array  # where each variable's edges begin, and one past the last
    categorical: Array

    @classmethod
    def of(cls, edges: list[Array], categorical: Array) -> "Codebook":
        starts = np.cumsum([0, *map(len, edges)], dtype=np.int64)
        return cls(np.concatenate([[], *edges], dtype=np.float64), starts, categorical)

    @property
    def n_features(self) -> int:
        return len(self.categorical)

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    @cached_property
    def code_type(self) -> type:
        return np.uint16 if self.sizes.max(initial=0) < 2**16 else np.uint32

    def edges_of(self, feature: int | np.integer) -> Array:
        return self.edges[self.starts[feature] : self.starts[feature + 1]]

    def subset(self, places: Array, midway: bool = False) -> "Codebook":
        """Some of the edges. `midway` moves each halfway to the one below, which no training value notices."""
        starts, edges = np.searchsorted(places, self.starts), self.edges[places]
        if midway:
            moved = np.minimum(np.nextafter(self.edges[places - 1] / 2 + edges / 2, np.inf), edges)
            moved[starts[:-1][np.diff(starts) > 0]] = LOWEST_EDGE
            edges = np.where(np.repeat(self.categorical, np.diff(starts)), edges, moved)
        return Codebook(edges, starts, self.categorical)

    def midpoints(self) -> "Codebook":
        return self.subset(np.arange(len(self.edges)), midway=True)

    @cached_property
    def _search_trees(self) -> tuple[Array, Array]:
        """For each variable, a tree of its edges whose nodes are compared at once; and where each begins."""
        n_levels = np.searchsorted(_FORK ** np.arange(11), self.sizes, side="right")
        starts = np.append(0, np.cumsum(self.sizes // LANES + n_levels) * LANES)
        keys = aligned_zeros(np.float64, starts[-1])
        _arrange(self.edges, self.starts, keys, starts)
        return keys, starts

    def __getstate__(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def encode(self, x: Matrix, n_jobs: int | None = 1, progress: Progress = silent) -> Array:
        """Codes as variables by rows. Variables without edges are left at 0."""
        n_rows = x.shape[0]
        require_memory(n_rows * self.n_features * 4, f"{n_rows:,} rows of {self.n_features:,} variables")
        codes: Array = np.zeros((self.n_features, n_rows), self.code_type)
        x = x.tocsr() if sp.issparse(x) else x

        def encode_block(rows: slice) -> None:
            self.encode_into(x[rows], codes, rows.start)

        cells = 2**20 // max(self.n_features, 1) + 1
        run_all(encode_block, blocks(n_rows, cells, n_jobs, cells // 16), n_jobs, progress)
        return codes

    def encode_into(self, x: Matrix, codes: Array, first_row: int = 0) -> None:
        book = self.edges, self.starts, self.categorical, *self._search_trees
        if codes.size:  # numba would type an empty array otherwise, and compile again
            _encode(_any_layout(dense(x)), *book, codes, first_row, np.empty(_CHUNK), np.empty(_CHUNK, np.int64))


def dense(x: Matrix) -> Array:
    return np.asarray(x.toarray() if sp.issparse(x) else x, dtype=np.float64)


def _any_layout(x: Array) -> Array:
    """A view that numba types alike whatever the order of `x`, so that it compiles once."""
    return np.broadcast_to(x, (2, *x.shape))


@inlined
def _top_stride(n_edges: int) -> int:
    """How many edges lie between the keys of a search tree's root."""
    stride = min(n_edges, 1)
    while 0 < stride * _FORK <= n_edges:
        stride *= _FORK
    return stride


@kernel
def _arrange(all_edges: Array, starts: Array, keys: Array, key_starts: Array) -> None:
    for feature in range(len(starts) - 1):
        edges, place = all_edges[starts[feature] : starts[feature + 1]], key_starts[feature]
        stride = _top_stride(len(edges))
        while stride:
            for first in range(0, len(edges) + 1, stride * _FORK):
                for lane in range(LANES):
                    edge = first + (lane + 1) * stride - 1
                    keys[place + lane] = edges[edge] if edge < len(edges) else np.nan
                place += LANES
            stride //= _FORK


@kernel
def _encode(
    x: Array,
    edges: Array,
    starts: Array,
    categorical: Array,
    keys: Array,
    key_starts: Array,
    codes: Array,
    first_row: int,
    values: Array,
    found: Array,
) -> None:
    for start in range(0, x.shape[1], _CHUNK):
        n_rows = min(_CHUNK, x.shape[1] - start)
        for feature in range(len(categorical)):
            n_edges, level = starts[feature + 1] - starts[feature], key_starts[feature]
            if n_edges == 0:
                continue
            column, root, stride = x[0, start:, feature], load(keys, level), _top_stride(n_edges)
            for i in range(n_rows):
                values[i] = column[i]
                found[i] = count(root <= column[i])
            # One step of the search for every row in turn: no branches, no waiting on loads.
            while stride > 1:
                level, stride = level + (n_edges // (stride * _FORK) + 1) * LANES, stride // _FORK
                for i in range(n_rows):
                    found[i] = found[i] * _FORK + count(load(keys, level + found[i] * LANES) <= values[i])
            if categorical[feature]:
                for i in range(n_rows):
                    found[i] *= edges[unsigned(starts[feature] + max(found[i] - 1, 0))] == values[i]
            out = codes[feature, first_row + start :]
            for i in range(n_rows):
                out[i] = found[i]
