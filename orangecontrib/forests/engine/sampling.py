"""Which rows each tree of a forest learns from."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .chance import STRIDE, scramble
from .coding import Array
from .jit import kernel, unsigned

HIGHEST_RATE = 2.0


@dataclass(frozen=True)
class Bags:
    """Draws any tree's sample again on demand, so that none is stored.

    What is drawn are units: groups of rows, or single rows if there are no groups.
    """

    seed: int
    weights: Array  # of the rows, relative to their mean
    groups: Array | None
    labels: Array | None  # each row's class
    size: float | int  # a share of the units, or a number of them
    replace: bool
    class_cap: int | None = None
    every_class: bool = False

    @cached_property
    def usable(self) -> Array:
        return self.weights > 0

    @cached_property
    def _rates(self) -> Array | None:
        """How often each row is drawn on average, if rows differ in that.

        A tree grown to pure leaves all but ignores weights, so they act through the draw. The
        cap keeps heavy rows out of bag now and then; their remaining weight multiplies each draw.
        """
        if not self.replace or np.ptp(self.weights[self.usable]) == 0:
            return None
        return np.minimum(self.weights, HIGHEST_RATE)

    @cached_property
    def weight_per_draw(self) -> Array:
        return self.weights if self._rates is None else np.maximum(self.weights / HIGHEST_RATE, 1)

    @cached_property
    def _units(self) -> Array:
        return np.flatnonzero(self.usable) if self.groups is None else np.unique(self.groups[self.usable])

    @cached_property
    def _rows_by_class(self) -> list[Array]:
        assert self.labels is not None
        rows = np.flatnonzero(self.usable)
        rows = rows[np.argsort(self.labels[rows], kind="stable")]
        return np.split(rows, np.flatnonzero(np.diff(self.labels[rows])) + 1)

    @cached_property
    def n_draws(self) -> int:
        wanted = self.size if isinstance(self.size, int) else max(1, round(self.size * len(self._units)))
        return wanted if self.replace else min(wanted, len(self._units))

    @property
    def takes_all(self) -> bool:
        return not self.replace and self.n_draws == len(self._units) and self.class_cap is None

    def draw(self, tree: int) -> tuple[Array, int]:
        """How many times each row is in the tree's sample, and a seed for growing it."""
        units, n_rows = self._units, len(self.usable)
        digest = hashlib.blake2b(f"{self.seed} {tree}".encode(), digest_size=16).digest()
        state = np.frombuffer(bytearray(digest), "<u8")
        # Making numpy's generator takes as long as growing a small tree.
        is_plain = self.replace and self._rates is None and not self.every_class and self.class_cap is None
        random: Any = None if is_plain else np.random.default_rng(int.from_bytes(digest))
        counts = np.zeros(len(units), np.int32)
        if self.replace:
            _count_draws(state, self.n_draws, counts)
        else:
            counts[random.choice(len(units), self.n_draws, replace=False, shuffle=False)] = 1
        if len(units) < n_rows:
            counts = np.bincount(units, counts, n_rows).astype(np.int64)
        if self.groups is not None:
            counts = counts[self.groups] * self.usable
        if self._rates is not None:
            rates = self._rates * (self.n_draws / len(units) if self.groups is None else counts)
            counts = random.multinomial(max(1, round(rates.sum())), rates / rates.sum()) * self.usable
        if self.every_class:
            self._add_absent_classes(counts, random)
        if self.class_cap is not None:
            self._cap_classes(counts, self.class_cap, random)
        return counts, int(state[1]) >> 1

    def left_out(self, counts: Array) -> Array:
        """For each row, whether it is out of bag: neither it nor any row of its group was drawn."""
        if self.groups is None:
            return counts == 0
        return np.bincount(self.groups, counts)[self.groups] == 0

    def _add_absent_classes(self, counts: Array, random: np.random.Generator) -> None:
        for rows in self._rows_by_class:
            if not counts[rows].any():
                row = random.choice(rows)
                counts[row if self.groups is None else (self.groups == self.groups[row]) & self.usable] = 1

    def _cap_classes(self, counts: Array, cap: int, random: np.random.Generator) -> None:
        for rows in self._rows_by_class:
            draws = np.repeat(np.arange(len(rows)), counts[rows])
            if len(draws) > cap:
                kept = random.choice(draws, cap, replace=False, shuffle=False)
                counts[rows] = np.bincount(kept, minlength=len(rows))


@kernel
def _count_draws(start: Array, n_draws: int, counts: Array) -> None:
    state = start[0]
    for _ in range(n_draws):
        state += STRIDE
        counts[unsigned(scramble(state, len(counts)))] += 1
