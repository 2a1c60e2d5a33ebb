"""Prediction intervals: a quantile regression forest, calibrated on out-of-bag rows.

Each leaf keeps one training target. The leaves that a row reaches give it a sample of targets,
whose quantiles are usually too wide. So the calibration records where the true targets of
out-of-bag rows fell within their own samples, and quantiles are read at those places instead.

A place is the logit of a plotting position, rank / (size + 1), which does not depend on the
sample's size. Past the extremes it goes on linearly, as in exponential tails.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from .coding import Array, Matrix
from .errors import InputError, require_memory
from .jit import kernel
from .prediction import apply, block_size, encode_block, row_blocks
from .training import Fit, Training
from .trees import Trees
from .walking import Walker
from .work import Progress, in_parallel, part, per_thread, run_all, silent

ABSENT = np.iinfo(np.uint16).max
_CALIBRATION_ROWS = 20_000
FEWEST_CALIBRATED = 20
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class QuantileForest:
    targets: Array  # the distinct training targets, ascending; thinned to fit 16 bits
    samples: Array  # for each leaf, an index into `targets`
    places: Array  # of out-of-bag targets within their samples, ascending

    def quantiles(
        self, trees: Trees, x: Matrix, levels: Array, n_jobs: int | None = -1, progress: Progress = silent
    ) -> Array:
        """Rows by levels."""
        places = conformal_quantiles(self.places, levels)
        result = np.empty((x.shape[0], len(places)))
        x, tasks = row_blocks(x, min(block_size(trees), 2**22 // len(trees) + 1), n_jobs)

        def fill(rows: slice) -> None:
            codes = encode_block(trees, x[rows])
            found = Walker(codes.shape[1]).leaves(trees, slice(0, len(trees)), codes)
            drawn = np.empty(found.shape, np.uint16)
            for tree, start in enumerate(trees.leaf_starts[:-1]):
                self.samples[start:].take(found[tree], out=drawn[tree], mode="clip")
            result[rows] = self._read(np.sort(np.ascontiguousarray(drawn.T), axis=1), places)

        run_all(fill, tasks, n_jobs, progress)
        return result

    def _read(self, drawn: Array, places: Array, sizes: Array | None = None) -> Array:
        """The values at `places` in each sorted row of `drawn`, of which the first `sizes` count."""
        sizes = np.full(1, drawn.shape[1]) if sizes is None else sizes
        size = sizes[:, None]
        ranks = np.clip(expit(places) * (size + 1), 1, size)
        lower = np.floor(ranks).astype(np.intp)
        below, above = (
            self.targets[np.take_along_axis(drawn, at, axis=1)] for at in (lower - 1, np.minimum(lower, size - 1))
        )
        beyond = np.where((ranks == 1) | (ranks == size), places - logit(ranks / (size + 1)), 0)
        values = below + (ranks - lower) * (above - below) + beyond * _tail_scale(drawn, sizes, self.targets)[:, None]
        # Like its predictions, a forest's bounds stay within the targets that it has seen.
        return np.clip(values, *self.targets[[0, -1]])

    def out_of_bag(
        self,
        training: Training,
        fit: Fit,
        rows: Array,
        levels: Array,
        n_jobs: int | None = -1,
        progress: Progress = silent,
    ) -> Array:
        """Quantiles of some training rows by the trees that left them out; NaN where under three did."""
        trees, found = fit.trees, apply(fit.trees, training.x[rows], n_jobs, part(progress, 0, 0.5))
        drawn = np.empty((len(rows), len(trees)), np.uint16)
        for tree, start in enumerate(trees.leaf_starts[:-1]):
            progress(0.5 + tree / len(trees) / 2)
            left_out = fit.bags.left_out(fit.bags.draw(tree)[0])[rows]
            drawn[:, tree] = np.where(left_out, self.samples[start + found[tree]], ABSENT)
        drawn.sort(axis=1)
        sizes, places = (drawn != ABSENT).sum(axis=1), conformal_quantiles(self.places, levels)
        result = np.full((len(rows), len(places)), np.nan)
        result[sizes >= 3] = self._read(drawn[sizes >= 3], places, sizes[sizes >= 3])
        return result


def conformal_quantiles(ordered: Array, levels: Array) -> Array:
    """Quantiles of calibration scores that a new score falls below with the given probabilities."""
    levels = np.atleast_1d(np.asarray(levels, np.float64))
    if levels.ndim != 1 or not ((levels > 0) & (levels < 1)).all():
        raise InputError(f"Quantiles must lie between 0 and 1, not {levels.tolist()}.")
    return np.quantile(ordered, levels, method="weibull")


class LeafSampler(NamedTuple):
    """Chooses the training target that each leaf keeps."""

    order: Array  # the rows, by ascending target
    grades: Array  # in that order, each row's nearest of the forest's `targets`

    @classmethod
    def of(cls, y: Array, targets: Array) -> "LeafSampler":
        order = np.argsort(y).astype(np.uint32)
        return cls(order, np.searchsorted(targets[:-1] / 2 + targets[1:] / 2, y[order]).astype(np.uint16))

    def samples(self, found: Array, counts: Array, n_leaves: int, tree: int) -> Array:
        """From the leaves `found` for the rows that a tree drew.

        Each tree keeps another quantile of its leaves, evenly spread, which beats a random row.
        """
        samples, share = np.zeros(n_leaves, np.uint16), (0.5 + tree * _GOLDEN) % 1
        _keep_quantiles(self, found, counts > 0, share, np.zeros(n_leaves + 1, np.int64), samples)
        return samples


@kernel
def _keep_quantiles(
    sampler: LeafSampler, found: Array, is_drawn: Array, share: float, ranks: Array, samples: Array
) -> None:
    spare = len(samples)  # where the rows that were not drawn are counted, which spares a branch
    for row in range(len(found)):
        ranks[found[row] if is_drawn[row] else spare] += 1
    for leaf in range(len(samples)):
        ranks[leaf] = int(ranks[leaf] * share)
    ranks[spare] = -1
    for place in range(len(found)):
        row = sampler.order[place]
        leaf = found[row] if is_drawn[row] else spare
        if ranks[leaf] == 0:
            samples[leaf] = sampler.grades[place]
        ranks[leaf] -= 1


def fit_quantiles(training: Training, fit: Fit, n_jobs: int | None = -1, progress: Progress = silent) -> QuantileForest:
    trees, bags, y, n_rows = fit.trees, fit.bags, training.y, len(training.y)
    targets = np.unique(y[bags.usable])
    if len(targets) > ABSENT:
        targets = targets[np.linspace(0, len(targets) - 1, ABSENT).astype(np.intp)]
    sampler = LeafSampler.of(y, targets)
    random = np.random.default_rng(bags.seed)
    checked = np.sort(random.permutation(n_rows)[: min(_CALIBRATION_ROWS, 2**27 // len(trees))])
    require_memory(8 * len(checked) * len(trees), "calibrating the intervals")
    codes = trees.codebook.encode(training.x, n_jobs, part(progress, 0, 0.05))
    walker = per_thread(lambda: Walker(n_rows))

    def sample_tree(tree: int) -> tuple[Array, Array]:
        counts = bags.draw(tree)[0]
        left_out = bags.left_out(counts)[checked]
        walked = np.concatenate([np.flatnonzero(counts > 0), checked[left_out]]).astype(np.uint32)
        found = walker().leaves(trees, slice(tree, tree + 1), codes, walked)[0]
        samples = sampler.samples(found, counts, len(trees[tree].leaves), tree)
        drawn = np.full(len(checked), ABSENT, np.uint16)
        drawn[left_out] = samples[found[checked[left_out]]]
        return samples, drawn

    samples, drawn = zip(*in_parallel(sample_tree, range(len(trees)), n_jobs, part(progress, 0.05, 1)), strict=True)
    places = places_in_samples(np.array(drawn), y[checked], targets, random)
    if len(places) < FEWEST_CALIBRATED:
        raise InputError(
            f"Intervals are calibrated on rows that at least three trees left out. There are {len(places)}, "
            f"and {FEWEST_CALIBRATED} are needed. Use more rows or more trees, and draw rows with replacement."
        )
    return QuantileForest(targets, np.concatenate(samples), places)


def places_in_samples(drawn: Array, y: Array, targets: Array, random: np.random.Generator) -> Array:
    """Ascending: where each row's target lies among its draws, which are trees by rows."""
    drawn = np.sort(np.array(drawn.T, np.uint16, order="C"), axis=1)  # absent draws come last
    sizes = (drawn != ABSENT).sum(axis=1)
    # Tails reach too far from a handful of draws, so such rows count only if there are few others.
    enough = sizes >= np.clip(np.sort(sizes)[-2000:].min(initial=8), 3, 8)
    drawn, y, sizes = drawn[enough], y[enough], sizes[enough]
    n_below = (drawn < np.searchsorted(targets, y, "left").astype(np.uint16)[:, None]).sum(axis=1)
    n_tied = (drawn < np.searchsorted(targets, y, "right").astype(np.uint16)[:, None]).sum(axis=1) - n_below
    rows = np.arange(len(y))
    below, above = (
        targets[drawn[rows, np.maximum(n_below - 1, 0)]],
        targets[drawn[rows, np.minimum(n_below, sizes - 1)]],
    )
    between = np.divide(y - below, above - below, out=np.zeros(len(y)), where=above > below)
    ranks = np.clip(n_below + np.where(n_tied > 0, 1 + random.random(len(y)) * (n_tied - 1), between), 1, sizes)
    beyond = np.minimum(y - targets[drawn[:, 0]], 0) + np.maximum(y - targets[drawn[rows, sizes - 1]], 0)
    return np.sort(logit(ranks / (sizes + 1)) + beyond / _tail_scale(drawn, sizes, targets)).astype(np.float32)


def _tail_scale(drawn: Array, sizes: Array, targets: Array) -> Array:
    """How far a tail reaches per unit of logit: as in a logistic with the sample's 10 to 90% range."""
    rows, tenth = np.arange(len(drawn)), sizes // 10
    spread = targets[drawn[rows, sizes - 1 - tenth]] - targets[drawn[rows, tenth]]
    return np.maximum(spread / (2 * logit(0.9)), max(1e-4 * (targets[-1] - targets[0]), 1e-300))
