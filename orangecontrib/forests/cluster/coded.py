"""A table's rows as blocks of 16-bit codes. One codebook serves the whole cluster, so every tree fits one model."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from Orange.data import Variable

from ..engine.coding import Array, Codebook
from ..engine.errors import InputError, listed
from ..engine.training import Fit, Training
from ..learners.default_chain import Expansion, expand
from .csv_files import Batch
from .jobs import Broadcast, Cluster, Rdd
from .survey import checksum
from .table import SparkTable, changed


class Block(NamedTuple):
    """Some rows that have a target, in order of class. A numeric target counts as one class."""

    key: tuple[int, int]  # its place in the table
    codes: Array  # variables by rows
    y: Array
    sizes: Array  # for each class, its rows here
    firsts: Array  # for each class, its rows in earlier blocks


@dataclass(frozen=True)
class Coding:
    """How the user's variables become codes, and those the columns that trees are grown on."""

    book: Codebook  # of the variables. Its edges are their values.
    n_classes: int
    column_book: Codebook
    sources: Array  # each column's variable
    lookups: list[Array]  # for each column, its code for each code of its variable
    expansion: Expansion | None

    @classmethod
    def of(cls, table: SparkTable, variables: tuple[Variable, ...], default_chain: bool, imputes: bool) -> "Coding":
        book = Codebook.of([table.values(v) for v in variables], np.array([v.is_discrete for v in variables]))
        incomplete = np.array([table.n_present(v) < table.n_labelled for v in variables])
        expansion = _expansion(table, variables, book, incomplete, imputes) if default_chain else None
        sources = np.arange(len(variables)) if expansion is None else expansion.sources
        edges, lookups = [], []
        for column, source in enumerate(sources.tolist()):
            values = np.append(np.nan, book.edges_of(source))
            if expansion is not None and not np.isnan(expansion.levels[column]):
                values[1:] = values[1:] == expansion.levels[column]
            if expansion is not None and imputes and incomplete[source]:
                values[0] = expansion.fills[column]
            edges.append(np.unique(values[~np.isnan(values)]))
            lookups.append(np.where(np.isnan(values), 0, np.searchsorted(edges[-1], values) + 1).astype(np.uint16))
        categorical = book.categorical if expansion is None else expansion.training.categorical
        target = table.domain.class_var
        n_classes = len(target.values) if target.is_discrete else 0
        return cls(book, n_classes, Codebook.of(edges, categorical), sources, lookups, expansion)

    @cached_property
    def _decoded(self) -> list[Array]:
        return [np.append(np.nan, self.book.edges_of(variable)) for variable in range(self.book.n_features)]

    @cached_property
    def _encoders(self) -> list[Codebook]:
        book = self.book.midpoints()
        return [Codebook.of([book.edges_of(v)], book.categorical[v : v + 1]) for v in range(book.n_features)]

    def encode(self, x: Array) -> Array:
        """One variable at a time, so that its edges stay in the processor's cache."""
        codes = np.empty((len(self._encoders), len(x)), np.uint16)
        for variable, book in enumerate(self._encoders):
            book.encode_into(x[:, variable : variable + 1], codes[variable : variable + 1])
        return codes

    def decode(self, codes: Array) -> Array:
        """Rows by variables. A value that the codebook lacks has become the nearest that it has."""
        return np.array([values.take(column) for values, column in zip(self._decoded, codes, strict=True)]).T

    @cached_property
    def _keeps_codes(self) -> bool:
        is_same = (np.array_equal(lookup, np.arange(len(lookup))) for lookup in self.lookups)
        return np.array_equal(self.sources, np.arange(self.book.n_features)) and all(is_same)

    def columns(self, codes: Array) -> Array:
        if self._keeps_codes:
            return codes
        result = np.empty((len(self.sources), codes.shape[1]), np.uint16)
        for column, lookup, source in zip(result, self.lookups, self.sources, strict=True):
            lookup.take(codes[source], out=column, mode="clip")
        return result

    def training(self, block: Block) -> Training:
        return Training(self.decode(block.codes), block.y, self.n_classes, self.book.categorical)

    def fold(self, fit: Fit) -> Fit:
        """A fit on the columns, in terms of the variables."""
        return fit if self.expansion is None else self.expansion.fold(fit)


def _expansion(
    table: SparkTable, variables: tuple[Variable, ...], book: Codebook, incomplete: Array, imputes: bool
) -> Expansion:
    """The default chain, fitted to a few rows that have every category and gap, and given the true means."""
    n_rows = int(book.sizes[book.categorical].max(initial=1)) + 1
    x = np.column_stack([np.resize(book.edges_of(place), n_rows) for place in range(len(variables))])
    x[-1, incomplete] = np.nan
    expansion = expand(Training(x, np.zeros(n_rows), 0, book.categorical), imputes)
    fills = expansion.fills.copy()
    for column in np.flatnonzero(~np.isnan(fills)):
        variable = variables[expansion.sources[column]]
        if variable.is_discrete:
            fills[column] = table.level_counts(variable)[int(expansion.levels[column])] / table.n_present(variable)
        else:
            fills[column] = np.nan_to_num(table.survey.numbers[variable.name].totals[1])
    return replace(expansion, fills=fills, training=expansion.training.take(np.zeros(1, np.intp)))


def usable_variables(table: SparkTable) -> tuple[Variable, ...]:
    """Those that are not empty. Refuses a table that there is nothing to learn from."""
    target = table.domain.class_var
    if target is None:
        raise InputError("The table has no target. Choose one in Spark Data.")
    if not table.n_labelled:
        raise InputError(f"The target '{target.name}' is missing in every row.")
    if len(values := table.values(target)) == 1:
        what = f"{'class' if target.is_discrete else 'value'}, {target.str_val(values[0])}"
        raise InputError(f"The target '{target.name}' has only one {what}: there is nothing to learn.")
    variables = tuple(variable for variable in table.domain.attributes if table.n_present(variable))
    if not any(len(table.values(v)) > 1 or table.n_present(v) < table.n_labelled for v in variables):
        unusable = listed(v.name for v in (*table.domain.attributes, *table.domain.metas))
        raise InputError(f"No variable is usable: {unusable} never vary, are empty or are text.")
    return variables


def class_sizes(table: SparkTable) -> Array:
    target = table.domain.class_var
    return table.level_counts(target) if target.is_discrete else np.array([table.n_labelled])


def coded_blocks(cluster: Cluster, table: SparkTable, variables: tuple[Variable, ...], coding: Broadcast) -> Rdd:
    """Read and coded when first used, and then kept."""
    target, reader, path = table.domain.class_var, table.source.reader, table.source.shown_path
    columns, parts = (*variables, target), table.survey.parts
    names, classes = [column.name for column in columns], target.values if target.is_discrete else ("",)
    numbers = sorted(parts)
    counts = np.array([[parts[number].classes[label] for label in classes] for number in numbers])
    expected = cluster.share(
        {
            number: (end - own, end, parts[number].checksums)
            for number, own, end in zip(numbers, counts, counts.cumsum(axis=0), strict=True)
        }
    )

    def code(number: int, batches: Iterator[Batch]) -> Iterator[Block]:
        if number not in expected.value:
            raise changed(path)
        firsts, ends, checksums = expected.value[number]
        found = Counter[str]()
        for place, batch in enumerate(reader.rows(batches)):
            values, foreign = reader.values(batch, columns, names)
            found.update({v.name: checksum(values[:, i]) for i, v in enumerate(columns) if not v.is_discrete})
            y = values[:, -1]
            rows = np.flatnonzero(~np.isnan(y))
            labels = y[rows].astype(np.uint16) if target.is_discrete else np.zeros(len(rows), np.uint16)
            rows, sizes = rows[np.argsort(labels, kind="stable")], np.bincount(labels, minlength=len(classes))
            if (firsts + sizes > ends).any() or any(each.any() for each in foreign.values()):
                raise changed(path)
            if len(rows):
                yield Block(
                    (number, place), coding.value.encode(values[:, :-1]).take(rows, axis=1), y[rows], sizes, firsts
                )
            firsts = firsts + sizes
        if (firsts != ends).any() or any(checksums[name] != total for name, total in found.items()):
            raise changed(path)

    blocks = table.source.map_parts(cluster, names, code)
    if blocks.getNumPartitions() != len(parts):
        raise changed(path)
    if counts.any(axis=1).sum() < min(cluster.slots, table.n_labelled // 2**15):  # such as one compressed file
        blocks = cluster.deal(blocks.keyBy(lambda block: sum(block.key)), cluster.slots).values()
    return cluster.keep(blocks)
