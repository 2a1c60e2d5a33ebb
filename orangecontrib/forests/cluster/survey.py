"""One pass over a table, for all that must be known before its rows can be coded. No row leaves the executors."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..engine.coding import Array
from ..learners.labels import MOST_CATEGORIES, usual_spellings
from .csv_files import Batch
from .sources import LABEL, Reader

#: Codes fit 16 bits, with room for a missing value, the extremes and the mean.
MOST_VALUES = 65_000
_VALUES_IN_ALL = 2**22
_ODD = 0x9E3779B97F4A7C15


@dataclass
class Numbers:
    """A numeric column. The result does not depend on the order in which parts are added."""

    most: int
    #: The smallest hashes of its distinct values: all of them, or else an even sample.
    hashes: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    lowest: float = np.inf
    highest: float = -np.inf
    #: Count, mean and sum of squared deviations, of each batch or part.
    moments: list[tuple[float, float, float]] = field(default_factory=list)
    frequent: Counter[float] = field(default_factory=Counter)
    _pending: list[Array] = field(default_factory=list)

    def add(self, values: Array) -> None:
        values = values[~np.isnan(values)] + 0.0  # no negative zero
        if not len(values):
            return
        self.lowest, self.highest = min(self.lowest, values.min()), max(self.highest, values.max())
        with np.errstate(over="ignore", invalid="ignore"):
            self.moments.append((len(values), values.mean(), values.var() * len(values)))
        some = np.sort(values[:: len(values) // 100 + 1])
        median = some[len(some) // 2]  # a value that most rows share is the median
        self.frequent[median] += int(np.count_nonzero(values == median))
        bits = values.view(np.uint64)
        hashes = (bits ^ bits >> np.uint64(32)) * np.uint64(_ODD)
        self._pending.append(_distinct(hashes[hashes < self.hashes[-1]] if len(self.hashes) == self.most else hashes))
        if sum(map(len, self._pending)) > self.most:
            self._settle()

    def close(self) -> None:
        self._settle()
        self.moments = [self.totals] if self.moments else []

    def merge(self, other: "Numbers") -> None:
        self.lowest, self.highest = min(self.lowest, other.lowest), max(self.highest, other.highest)
        self.moments += other.moments
        self.frequent += other.frequent
        self._pending.append(other.hashes)
        self._settle()

    def _settle(self) -> None:
        self.hashes, self._pending = _distinct(np.concatenate([self.hashes, *self._pending]))[: self.most].copy(), []

    @property
    def totals(self) -> tuple[float, float, float]:
        if not self.moments:
            return 0, np.nan, np.nan
        counts, means, squares = np.array(sorted(self.moments)).T
        with np.errstate(over="ignore", invalid="ignore"):
            mean = float((counts / counts.sum() * means).sum())
            return counts.sum(), mean, squares.sum() + (counts * (means - mean) ** 2).sum()

    @property
    def values(self) -> Array:
        """Ascending."""
        mixed = self.hashes * np.uint64(pow(_ODD, -1, 2**64))
        found = (mixed ^ mixed >> np.uint64(32)).view(np.float64)
        return _distinct(np.append(found, [self.lowest, self.highest])) if len(found) else found


@dataclass
class Labels:
    """By label, the rows that have a target. Counting stops once there are too many to be categories."""

    counts: Counter[str] = field(default_factory=Counter)

    @property
    def are_too_many(self) -> bool:
        return len(self.counts) > MOST_CATEGORIES

    def merge(self, other: "Labels") -> None:
        if not self.are_too_many:
            self.counts.update(other.counts)


@dataclass
class Part:
    """What one task read."""

    n_rows: int = 0
    classes: Counter[str] = field(default_factory=Counter)  # rows with a target; a numeric one is the class ""
    checksums: Counter[str] = field(default_factory=Counter)  # to notice files that change


@dataclass
class Survey:
    numbers: dict[str, Numbers]
    labels: dict[str, Labels]
    parts: dict[int, Part]

    def merged(self, other: "Survey") -> "Survey":
        for name, numbers in self.numbers.items():
            numbers.merge(other.numbers[name])
        for name, labels in self.labels.items():
            labels.merge(other.labels[name])
        self.parts |= other.parts
        return self

    def unify_spellings(self, target: str | None) -> None:
        """Once all parts are merged: count each label under the commonest way to type it."""
        for name, labels in self.labels.items():
            if not labels.are_too_many:
                usual = usual_spellings(labels.counts)
                labels.counts = _recounted(labels.counts, usual)
                for part in self.parts.values() if name == target else ():
                    part.classes = _recounted(part.classes, usual)


def _recounted(counts: Counter[str], usual: Mapping[str, str]) -> Counter[str]:
    result: Counter[str] = Counter()
    for label, count in counts.items():
        result[usual[label]] += count
    return result


def survey_part(
    reader: Reader, names: Sequence[str], target: str | None, number: int, batches: Iterator[Batch]
) -> Survey:
    numeric = [name for name in names if reader.kinds[name] != LABEL]
    most = int(np.clip(_VALUES_IN_ALL // max(len(numeric), 1), 1024, MOST_VALUES))
    part = Part()
    survey = Survey(
        {n: Numbers(most) for n in numeric}, {n: Labels() for n in names if n not in numeric}, {number: part}
    )
    for batch in reader.rows(batches):
        known, classes = _rows_with_target(reader, batch, target)
        part.n_rows += batch.num_rows
        part.classes.update(classes)
        for name, numbers in survey.numbers.items():
            values = reader.numbers(batch, name)
            numbers.add(values if known.all() else values[known])
            part.checksums[name] += checksum(values)
        for name, labels in survey.labels.items():
            if not labels.are_too_many:
                labels.merge(Labels(_counted(*reader.labels(batch, name), known)))
    for numbers in survey.numbers.values():
        numbers.close()
    return survey


def checksum(values: Array) -> int:
    """To be added up over batches of any size."""
    return int(np.where(np.isnan(values), 0.0, values).view(np.uint32).sum(dtype=np.uint64))


def _rows_with_target(reader: Reader, batch: Batch, target: str | None) -> tuple[Array, Counter[str]]:
    if target is not None and reader.kinds[target] == LABEL:
        codes, labels = reader.labels(batch, target)
        known = (np.array(labels) != "")[codes]
        return known, _counted(codes, labels[: MOST_CATEGORIES + 1], known)
    known = np.ones(batch.num_rows, np.bool_) if target is None else ~np.isnan(reader.numbers(batch, target))
    return known, Counter({"": int(known.sum())})


def _counted(codes: Array, labels: Iterable[str], known: Array) -> Counter[str]:
    counts: Counter[str] = Counter()
    for label, count in zip(labels, np.bincount(codes, known), strict=False):
        if label:
            counts[label] += int(count)
    return counts


def _distinct(values: Array) -> Array:
    """numpy's `unique` hashes integers, which is many times slower than sorting them."""
    ordered = np.sort(values)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]
