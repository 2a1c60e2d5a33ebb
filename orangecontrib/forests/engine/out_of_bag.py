"""What a forest predicts for its training rows, using only the trees that never saw each row."""

from dataclasses import dataclass

import numpy as np

from .coding import Array
from .jit import kernel, signed, unsigned
from .sampling import Bags
from .training import Fit, Training
from .trees import MORE, add_leaf
from .walking import Walker
from .work import Progress, in_parallel, part, per_thread, silent


@dataclass(frozen=True)
class OutOfBag:
    #: Rows by outputs. A row that no tree left out has NaN.
    predictions: Array
    #: After each tree: the share misclassified, or the mean squared error, of rows left out so far.
    errors: Array
    #: Trees by classes: the same within each class.
    class_errors: Array

    @property
    def covered(self) -> Array:
        return ~np.isnan(self.predictions[:, 0])


def left_out_rows(bags: Bags, tree: int) -> Array:
    return np.flatnonzero(bags.left_out(bags.draw(tree)[0])).astype(np.uint32)


def out_of_bag(training: Training, fit: Fit, n_jobs: int | None = -1, progress: Progress = silent) -> OutOfBag:
    trees, bags, n_rows = fit.trees, fit.bags, len(training.y)
    codes = trees.codebook.encode(training.x, n_jobs, part(progress, 0, 0.05))
    walker = per_thread(lambda: Walker(n_rows))

    def walk(tree: int) -> tuple[Array, Array]:
        rows = left_out_rows(bags, tree)
        return rows, walker().leaves(trees, slice(tree, tree + 1), codes, rows)[0]

    sums, n_votes = np.zeros((n_rows, trees.n_outputs)), np.zeros(n_rows, np.uint32)
    leaders, row_losses = np.zeros(n_rows, np.uint16), np.zeros(n_rows)
    # The changes that each tree makes, by class.
    losses, counts = np.zeros((2, len(trees), max(training.n_classes, 1)))
    y, scales, classifies = training.y_columns, training.scales, bool(training.n_classes)
    for tree, (rows, found) in enumerate(in_parallel(walk, range(len(trees)), n_jobs, part(progress, 0.05, 1))):
        _add_votes(
            trees[tree].leaves,
            rows,
            found,
            y,
            scales,
            classifies,
            sums,
            n_votes,
            leaders,
            row_losses,
            losses[tree],
            counts[tree],
        )
    losses, counts = losses.cumsum(axis=0), counts.cumsum(axis=0)
    with np.errstate(invalid="ignore"):
        errors = np.maximum(losses.sum(axis=1), 0) / counts.sum(axis=1)
        return OutOfBag(sums / n_votes[:, None], errors, (losses / counts)[:, : training.n_classes])


@kernel
def _add_votes(
    leaves: Array,
    rows: Array,
    found: Array,
    y: Array,
    scales: Array,
    classifies: bool,
    sums: Array,
    n_votes: Array,
    leaders: Array,
    row_losses: Array,
    loss_changes: Array,
    newly_counted: Array,
) -> None:
    for i in range(len(rows)):
        row = rows[i]
        add_leaf(leaves, found[row], 1.0, sums, row)
        n_votes[row] += 1
        if classifies:
            # Only a class in this leaf can have taken the lead. Ties go to the first, as in argmax.
            entry, more, actual = unsigned(found[row]), True, signed(y[row, 0])
            while more:
                rival, more = leaves[entry]["output"] & (MORE - 1), leaves[entry]["output"] >= MORE
                margin = sums[row, rival] - sums[row, leaders[row]]
                if margin > 0 or (margin == 0 and rival < leaders[row]):
                    leaders[row] = rival
                entry += unsigned(1)
            loss = 1.0 * (leaders[row] != actual)
        else:
            actual, loss = 0, 0.0
            for k in range(len(scales)):
                loss += ((sums[row, k] / n_votes[row] - y[row, k]) * scales[k]) ** 2
        loss_changes[actual] += loss - row_losses[row]
        newly_counted[actual] += n_votes[row] == 1
        row_losses[row] = loss
