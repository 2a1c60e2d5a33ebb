"""Training data as trees grow on it: each value is replaced by its rank among its variable's values."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .coding import Array, Codebook, Matrix, dense
from .errors import require_memory
from .work import Progress, blocks, in_parallel, part, silent

# Every node copies its rows' flags, which pays only if they are neither few nor very many.
_FEWEST_FLAGS, _MOST_FLAGS = 4, 512
_DENSEST_LIST = 1 / 16


class Variables(NamedTuple):
    values: Array  # the distinct values: the edges of a codebook
    starts: Array
    categorical: Array
    columns: Array  # each one's place in `Ranks.codes`, or -1 if it is in the `Lists`
    mostly_lowest: Array  # as counts often are
    first_flag: Array  # each one's first bit, or -1
    second_flags: Array  # the bits of each word that are a variable's second
    flagged: Array  # each bit's variable
    unflagged: Array  # the variables without flags


class Lists(NamedTuple):
    """The entries of sparse variables, by variable and by row."""

    starts: Array
    rows: Array
    codes: Array
    zero_codes: Array  # of the rows that have no entry
    row_starts: Array
    row_variables: Array
    unlisted: Array  # the variables with neither entries nor flags


_NO_ENTRIES = Lists(*(np.zeros(0, kind) for kind in ("i8", "u4", "i4", "i4", "i8", "u4", "i8")))


class Ranks(NamedTuple):
    variables: Variables
    codes: Array  # columns by rows
    #: Words by rows. A variable of two or three values has a bit for each threshold, set below it.
    flags: Array
    #: None for narrow codes, which have the kernel that compiles soonest. One more serves wide codes and lists.
    lists: Lists | None

    @property
    def book(self) -> Codebook:
        return Codebook(self.variables.values, self.variables.starts, self.variables.categorical)


def rank(x: Matrix, categorical: Array, n_jobs: int | None = 1, progress: Progress = silent) -> Ranks:
    if sp.issparse(x):
        return _rank_sparse(sp.csc_matrix(x, dtype=np.float64, copy=True), categorical, n_jobs, progress)
    return ranks_of(*code_by_rank(x, categorical, n_jobs, progress))


def code_by_rank(
    x: Matrix, categorical: Array, n_jobs: int | None, progress: Progress = silent
) -> tuple[Array, Codebook]:
    """Codes as variables by rows, and the codebook of the distinct values."""
    n_rows, n_features = x.shape
    require_memory(n_rows * n_features * (2 if n_rows < 2**16 else 4), f"{n_rows:,} rows of {n_features:,} variables")
    by_column = x.tocsc() if sp.issparse(x) else x
    codes: Array = np.zeros((n_features, n_rows), np.uint16 if n_rows < 2**16 else np.uint32)

    def code(features: slice) -> tuple[Array, Array]:
        columns = np.ascontiguousarray(dense(by_column[:, features]).T)
        ordered = np.sort(columns, axis=1)
        is_new = ~np.isnan(ordered)
        is_new[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
        places = np.flatnonzero(is_new)
        values, starts = ordered.take(places), np.searchsorted(places, np.arange(len(columns) + 1) * n_rows)
        # Among its own values a category has the code that a number would, which is quicker to find.
        Codebook(values, starts, np.zeros(len(columns), np.bool_)).encode_into(columns.T, codes[features])
        return values, np.diff(starts)

    width = 2**17 // n_rows + 1
    groups = in_parallel(code, blocks(n_features, width, n_jobs, width // 4), n_jobs, progress)
    values, sizes = map(np.concatenate, zip(*groups, strict=True))
    book = Codebook(values, np.append(0, np.cumsum(sizes)), categorical)
    return codes.astype(book.code_type, copy=False), book


def ranks_of(codes: Array, book: Codebook, in_codes: Array | None = None) -> Ranks:
    """`in_codes` names the variables that `codes` has, if not all."""
    in_codes = np.arange(book.n_features) if in_codes is None else in_codes
    columns, n_flags = np.full(book.n_features, -1), np.zeros(book.n_features, np.intp)
    columns[in_codes] = np.arange(len(in_codes))
    is_plain = (codes.min(axis=1) > 0) & ~book.categorical[in_codes]
    mostly_lowest = np.zeros(book.n_features, np.bool_)
    mostly_lowest[in_codes] = is_plain & ((codes[:, :: codes.shape[1] // 256 + 1] == 1).mean(axis=1) > 0.6)

    n_flags[in_codes] = np.where(is_plain & (book.sizes[in_codes] <= 3), book.sizes[in_codes] - 1, 0)
    n_flags[(np.cumsum(n_flags) > _MOST_FLAGS) | (n_flags.sum() < _FEWEST_FLAGS)] = 0
    pairs_first = np.argsort(-n_flags, kind="stable")  # so that no pair straddles two words
    flagged = np.repeat(pairs_first, n_flags[pairs_first])
    first_flag, n_words = np.full(book.n_features, -1), -(-len(flagged) // 64)
    octets, seconds = np.zeros((8 * n_words, codes.shape[1]), np.uint8), np.zeros(64 * n_words, np.bool_)
    for bit, feature in enumerate(flagged.tolist()):
        seconds[bit] = is_second = bool(first_flag[feature] >= 0)
        first_flag[feature] = bit - is_second
        octets[bit // 8] += (codes[columns[feature]] <= 1 + is_second).view(np.uint8) * np.uint8(1 << bit % 8)
    flags = np.array(octets.reshape(n_words, 8, codes.shape[1]).transpose(0, 2, 1), order="C").view("<i8")[:, :, 0]
    variables = Variables(
        book.edges,
        book.starts,
        book.categorical,
        columns,
        mostly_lowest,
        first_flag,
        np.packbits(seconds, bitorder="little").view("<i8"),
        flagged,
        np.flatnonzero(n_flags == 0),
    )
    return Ranks(variables, codes, flags, None if codes.dtype == np.uint16 else _NO_ENTRIES)


def _rank_sparse(x: sp.csc_matrix, categorical: Array, n_jobs: int | None, progress: Progress) -> Ranks:
    """Only categories and variables with many entries are made dense."""
    x.sum_duplicates()
    x.eliminate_zeros()
    n_rows, counts = x.shape[0], np.diff(x.indptr)
    with_zeros = np.flatnonzero(counts < n_rows)
    owners = np.concatenate([np.repeat(np.arange(len(counts)), counts), with_zeros])
    values = np.concatenate([x.data, np.zeros(len(with_zeros))])
    order = np.lexsort((values, owners))
    progress(0.5)
    owners, values = owners[order], values[order]
    is_new = ~np.isnan(values)
    is_new[1:] &= (values[1:] != values[:-1]) | (owners[1:] != owners[:-1])
    book = Codebook(values[is_new], np.searchsorted(owners[is_new], np.arange(len(counts) + 1)), categorical)
    codes, zero_codes = np.empty(len(order), np.int32), np.zeros(len(counts), np.int32)
    codes[order] = np.where(np.isnan(values), 0, np.cumsum(is_new) - book.starts[owners])
    zero_codes[with_zeros] = codes[x.nnz :]

    is_dense = categorical | (counts > _DENSEST_LIST * n_rows)
    is_dense |= not counts[~is_dense].any()  # there would be nothing to list
    in_codes = np.flatnonzero(is_dense)
    dense_book = Codebook.of([book.edges_of(feature) for feature in in_codes], categorical[in_codes])
    ranks = ranks_of(dense_book.encode(x[:, in_codes], n_jobs, part(progress, 0.5, 1)), book, in_codes)
    if is_dense.all():
        return ranks
    by_row = x[:, ~is_dense].tocsr()
    lists = Lists(
        x.indptr.astype(np.int64),
        x.indices.astype(np.uint32),
        codes[: x.nnz],
        zero_codes,
        by_row.indptr.astype(np.int64),
        np.flatnonzero(~is_dense).astype(np.uint32)[by_row.indices],
        np.flatnonzero(is_dense & (ranks.variables.first_flag < 0)),
    )
    return ranks._replace(codes=ranks.codes.astype(np.uint32), lists=lists)
