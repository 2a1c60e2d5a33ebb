"""Samples of a whole table, which each block can work out for its own rows alone.

A class's rows are numbered through the table and cut into stretches. Each stretch gets its share of
the class's draws, and makes them from a seed of its own. So every sample covers all files and all
classes however they are sorted, and a task that is run again draws the same rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from ..engine.chance import STRIDE, scramble
from ..engine.coding import Array
from ..engine.jit import inlined, kernel, unsigned
from ..engine.parameters import ForestClassSettings
from ..engine.sampling import HIGHEST_RATE, Bags
from .coded import Block

#: Beside the seed, these keep the samples for different purposes independent.
FOR_TREES, FOR_CHECKING, FOR_BUDGET, FOR_STOPPING = range(1, 5)

_STRETCH = 2048


@dataclass(frozen=True)
class Draws:
    seed: tuple[int, ...]
    sizes: Array  # the rows of each class
    quotas: Array  # the draws from each class, on average
    replace: bool = False

    @classmethod
    def of_share(cls, seed: tuple[int, ...], sizes: Array, share: float) -> "Draws":
        return cls(seed, sizes, sizes * min(share, 1.0))

    def _plan(self, sample: int) -> tuple[Array, Array]:
        """For each class: its number of draws, and a seed."""
        random = np.random.default_rng((self.seed[0], sample, *self.seed[1:]))
        n_draws = np.floor(self.quotas + random.random(len(self.quotas))).astype(np.int64)
        n_draws[self.quotas.argmax()] = max(1, n_draws[self.quotas.argmax()])
        return n_draws, random.bit_generator.random_raw(len(n_draws))

    def total(self, sample: int) -> int:
        return int(self._plan(sample)[0].sum())

    def counts(self, block: Block, sample: int = 0) -> Array:
        """How many times each row of the block is in the sample of that number."""
        counts = np.zeros(len(block.y), np.uint16)
        own, firsts, sizes = (np.array(each, np.int64) for each in (block.sizes, block.firsts, self.sizes))
        _draw(counts, own, firsts, sizes, *self._plan(sample), self.replace)
        return counts


@dataclass(frozen=True)
class ForestDraws:
    draws: Draws
    weights: Array  # of one draw, by class
    n_wanted: int  # draws for each tree, with no budget
    is_cut: bool

    @classmethod
    def of(cls, settings: ForestClassSettings, seed: int, sizes: Array, classifies: bool, most: int) -> "ForestDraws":
        """As on one machine, but with at most about `most` draws for each tree."""
        by_class, n_rows = settings if classifies else ForestClassSettings(), sizes.sum()
        size = np.asarray(settings.max_samples or 1.0).item()
        share = size / n_rows if isinstance(size, int) else size
        share = share if settings.bootstrap else min(share, 1.0)
        cap = by_class.max_samples_per_class
        cap = sizes[sizes > 0].min() if cap == "smallest" else cap or 2**62
        weights = class_weights(sizes, by_class.class_weight)

        def rates(scale: float) -> Array:
            # Scaling before the limit lets a rare class keep its rows when the budget cuts the others.
            return np.minimum(scale * weights, HIGHEST_RATE) if settings.bootstrap else np.full(len(sizes), scale)

        def quotas(scale: float) -> Array:
            return np.minimum(rates(scale) * share * sizes, scale * cap)

        is_cut = min(quotas(1).sum(), n_rows) > most
        scale = brentq(lambda scale: quotas(scale).sum() - most, 0, 1) if is_cut else 1.0
        wanted = np.maximum(quotas(scale), (sizes > 0) * by_class.every_class)
        draws = Draws((seed, FOR_TREES), sizes, wanted, bool(settings.bootstrap))
        return cls(draws, scale * weights / rates(scale), round(quotas(1).sum()), bool(is_cut))

    def n_dropped(self, tree: int) -> int:
        return max(0, self.n_wanted - self.draws.total(tree)) if self.is_cut else 0


@dataclass(frozen=True, kw_only=True)
class KnownBags(Bags):
    """For the engine, where each tree's rows have been drawn already. `weights` are those of one draw."""

    drawn: Callable[[int], Array]  # a tree's count of each row
    first: int  # the number of tree 0 in the whole forest

    @classmethod
    def of(cls, drawn: Callable[[int], Array], weights: Array, seed: int, first: int = 0) -> "KnownBags":
        return cls(seed + first, weights, None, None, 1.0, True, drawn=drawn, first=first)

    @property
    def weight_per_draw(self) -> Array:
        return self.weights

    def draw(self, tree: int) -> tuple[Array, int]:
        random = np.random.default_rng((self.seed - self.first, self.first + tree))
        return self.drawn(tree), random.bit_generator.random_raw() >> 1


def class_weights(sizes: Array, class_weight: object) -> Array:
    if class_weight != "balanced":
        return np.ones(len(sizes))
    return sizes.sum() / np.count_nonzero(sizes) / np.maximum(sizes, 1)


@inlined
def _below(bound: int, seed: int, counter: int) -> int:
    return scramble(seed + unsigned(counter) * STRIDE, bound)


@inlined
def _draws_before(row: int, size: int, n_draws: int, phase: float) -> int:
    return n_draws if row == size else min(n_draws, int(row * (n_draws / size) + phase))


@kernel
def _draw(counts: Array, own: Array, firsts: Array, sizes: Array, n_draws: Array, seeds: Array, replace: bool) -> None:
    offset = 0
    for label in range(len(own)):
        first, last, size, seed = firsts[label], firsts[label] + own[label], sizes[label], seeds[label]
        phase = _below(2**16, seed, -1) / 2**16
        # The last stretch takes the remainder too: in a very short one, every row would always be drawn.
        n_stretches = max(1, size // _STRETCH)
        for stretch in range(min(first // _STRETCH, n_stretches - 1), min(last // _STRETCH + 1, n_stretches)):
            start = stretch * _STRETCH
            end = size if stretch == n_stretches - 1 else start + _STRETCH
            done = _draws_before(start, size, n_draws[label], phase)
            quota = _draws_before(end, size, n_draws[label], phase) - done
            if replace:
                for draw in range(done, done + quota):
                    row = start + _below(end - start, seed, draw)
                    if first <= row < last:
                        counts[offset + row - first] += 1
            else:
                for row in range(start, min(end, last)):
                    if _below(end - row, seed, row) < quota:
                        quota -= 1
                        if row >= first:
                            counts[offset + row - first] = 1
        offset += own[label]
