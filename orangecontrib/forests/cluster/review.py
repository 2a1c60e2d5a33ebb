"""A forest's out-of-bag figures, computed on the executors by the engine's own functions.

The error counts every row. Permutation importance and the calibration of intervals use a sample of
the whole table: within one block of a sorted file, shuffling a variable would change next to nothing.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..engine.coding import Array
from ..engine.out_of_bag import out_of_bag
from ..engine.permutation import losses_out_of_bag
from ..engine.prediction import apply
from ..engine.quantiles import ABSENT, FEWEST_CALIBRATED, places_in_samples
from ..engine.training import Fit, Training
from ..engine.trees import Trees
from ..engine.work import Progress
from ..learners.figures import Figures, describe_out_of_bag, mean_and_error
from .coded import Block, Coding
from .draws import FOR_CHECKING, Draws, KnownBags
from .plan import CHECKED_ROWS, Plan, Unseen

_MOST_TASKS = 32


class _Tally(NamedTuple):
    """Sums over rows. Losses and counts are trees by classes, of the rows left out so far."""

    losses: Array
    counts: Array
    matrix: Array

    def plus(self, other: "_Tally | None") -> "_Tally":
        return self if other is None else _Tally(*(a + b for a, b in zip(self, other, strict=True)))


class _Checked(NamedTuple):
    """A block's part of the sample."""

    key: tuple[int, int]
    codes: Array
    y: Array
    in_bag: Array  # trees by rows
    outputs: Array


def review_forest(
    plan: Plan, trees: Trees, draws: Draws, samples: Array | None, balanced: bool, progress: Progress
) -> tuple[Figures, Unseen | None]:
    """`samples` has a target for each leaf, if the forest is to give intervals."""
    cluster, coding, seed = plan.cluster, plan.shared, plan.seed
    shared = cluster.share((trees, samples, plan.target_values))
    checking = Draws.of_share(
        (seed, FOR_CHECKING), plan.class_sizes, min(CHECKED_ROWS, 2**26 / len(trees)) / plan.n_rows
    )
    n_tasks = min(cluster.slots, len(trees), _MOST_TASKS)

    def score(blocks: Iterator[Block]) -> Iterator[tuple[int, _Tally | _Checked]]:
        total = None
        for block in blocks:
            tally, checked = _score(block, coding.value, shared.value[0], draws, checking)
            total = tally.plus(total)
            yield from ((task, checked) for task in range(n_tasks))
        if total is not None:
            yield 0, total

    def conclude(task: int, pairs: Iterator[tuple[int, _Tally | _Checked]]) -> Iterator[dict[str, Any]]:
        total, pieces = None, []
        for _, each in pairs:
            if isinstance(each, _Tally):
                total = each.plus(total)
            else:
                pieces.append(each)
        pieces.sort(key=lambda piece: piece.key)
        forest, leaf_samples, targets = shared.value
        x, y = coding.value.decode(np.hstack([each.codes for each in pieces])), np.hstack([each.y for each in pieces])
        rows, in_bag = (
            Training(x, y, coding.value.n_classes, forest.codebook.categorical, balanced=balanced),
            np.hstack([each.in_bag for each in pieces]),
        )
        start, stop = len(forest) * task // n_tasks, len(forest) * (task + 1) // n_tasks
        bags = KnownBags.of(in_bag[start:].__getitem__, np.ones(len(y)), seed, start)
        fit = Fit(forest.between(start, stop), {}, sampler=bags)
        found: dict[str, Any] = {"rises": losses_out_of_bag(rows, fit, np.arange(x.shape[1]), 1)}
        if task == 0:
            found |= {"tally": total, "actual": y, "outputs": np.vstack([each.outputs for each in pieces])}
            if leaf_samples is not None:
                found["places"] = _calibrate(forest, leaf_samples, targets, rows, in_bag, seed)
        yield found

    results = cluster.run(
        cluster.deal(plan.blocks.mapPartitions(score), n_tasks).mapPartitionsWithIndex(conclude).collect, progress
    )
    first, n_classes = results[0], plan.coding.n_classes
    losses, counts, matrix = first["tally"]
    with np.errstate(invalid="ignore"):
        figures = {
            "oob_errors": losses.sum(axis=1) / counts.sum(axis=1),
            "oob_class_errors": (losses / counts)[:, :n_classes],
            "oob_matrix": matrix,
            "oob_rows": np.array(counts[-1].sum()),
        }
    figures["oob_scores"] = 1 - figures["oob_errors"][-1:] / (1 if n_classes else plan.target_variance)
    if len(rises := np.vstack([each["rises"] for each in results])):
        figures["permutation"] = mean_and_error(rises / (1 if n_classes else plan.target_variance))
    if samples is not None and len(first["places"]) >= FEWEST_CALIBRATED:
        figures |= {
            "quantile_targets": plan.target_values,
            "quantile_samples": samples,
            "quantile_places": first["places"],
        }
    covered = ~np.isnan(first["outputs"][:, 0])
    unseen = Unseen(int(figures["oob_rows"]), matrix, first["actual"][covered], first["outputs"][covered])
    return figures, unseen if covered.any() else None


def _score(block: Block, coding: Coding, trees: Trees, draws: Draws, checking: Draws) -> tuple[_Tally, _Checked]:
    training, chosen = coding.training(block), np.flatnonzero(checking.counts(block))
    packed, in_bag = [], np.empty((len(trees), len(chosen)), np.bool_)
    counts, covered = np.zeros((len(trees), len(block.sizes)), np.int64), np.zeros(len(block.y), np.bool_)
    present = np.flatnonzero(block.sizes)
    starts = (block.sizes.cumsum() - block.sizes)[present]
    for number in range(len(trees)):
        drawn = draws.counts(block, number) > 0
        covered |= ~drawn
        counts[number, present], in_bag[number] = np.add.reduceat(covered, starts, dtype=np.int64), drawn[chosen]
        packed.append(np.packbits(drawn))
    bags = KnownBags.of(lambda tree: np.unpackbits(packed[tree], count=len(block.y)), np.ones(len(block.y)), 0)
    found = out_of_bag(training, Fit(trees, {}, sampler=bags), 1)
    errors = found.class_errors if coding.n_classes else found.errors[:, None]
    tally = _Tally(np.nan_to_num(errors) * counts, counts, describe_out_of_bag(found, training)["oob_matrix"])
    return tally, _Checked(block.key, block.codes[:, chosen], block.y[chosen], in_bag, found.predictions[chosen])


def _calibrate(trees: Trees, samples: Array, targets: Array, rows: Training, in_bag: Array, seed: int) -> Array:
    drawn = np.where(in_bag, ABSENT, samples[trees.leaf_starts[:-1, None] + apply(trees, rows.x, 1)])
    return places_in_samples(drawn, rows.y, targets, np.random.default_rng(seed))
