"""Growing a forest on executors: each tree's rows are sent to one task, where the engine grows it."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from ..engine.coding import Array, Codebook
from ..engine.errors import InputError, require_memory
from ..engine.forest import grow_forest, variables_per_split
from ..engine.parameters import ForestClassSettings
from ..engine.quantiles import _GOLDEN
from ..engine.training import Fit, Training
from ..engine.trees import IN_SET, LEAF, NODE, Tree, Trees
from ..engine.walking import Walker
from ..engine.work import Progress, nth_part, part
from .coded import Block, Coding, midpoints, ranks_of
from .draws import ForestDraws
from .jobs import Cluster, Rdd
from .plan import Outcome, Plan
from .review import review_forest

_FEWEST_ROWS = 100
_WORKSPACE_BYTES = 220  # for each row, beside its codes
_TREE_BYTES = 8  # for each row of a classification tree that is grown to the end; it is more for noisy data
_ROW_TREES_PER_TASK = 25_000_000  # some seconds of work: what a lost worker costs, and a step of progress
_BYTES_PER_FETCH = 2**27


class _Rows(NamedTuple):
    key: tuple[int, int]
    codes: Array
    y: Array
    counts: Array  # the task's trees by rows


class _Grown(NamedTuple):
    tree: Tree
    impurity: Array
    statistics: dict[str, int]
    samples: Array | None  # for intervals: a target from each leaf

    @property
    def n_bytes(self) -> int:
        return sum(array.nbytes for array in self.tree)


def rows_per_task(budget: int, coding: Coding) -> int:
    # Codes are held as they arrived, joined, and expanded into columns.
    return budget // (_WORKSPACE_BYTES + 4 * coding.book.n_features + 2 * len(coding.sources))


def rows_per_tree(budget: int, coding: Coding, settings: ForestClassSettings) -> int:
    """A task must hold a tree's rows to grow it, and later the whole forest to test it."""
    for_a_tree, most = budget // settings.n_estimators, rows_per_task(budget, coding)
    leaf_bytes = NODE.itemsize + LEAF.itemsize * max(coding.n_classes, 1)
    if leaf_bytes * 2 ** min(settings.max_depth or 64, 64) > for_a_tree:
        per_row = _TREE_BYTES if coding.n_classes else leaf_bytes / 2
        most = min(most, int(for_a_tree / per_row * (settings.min_samples_leaf or (1 if coding.n_classes else 5))))
    return most


def train_forest(plan: Plan, learner: ForestClassSettings, progress: Progress) -> Outcome:
    cluster, coding, shared, n_trees = plan.cluster, plan.coding, plan.shared, learner.n_estimators
    settings = ForestClassSettings(**{each.name: getattr(learner, each.name) for each in fields(ForestClassSettings)})
    variables_per_split(settings.max_features, len(coding.sources), bool(coding.n_classes))  # refuses early
    most = rows_per_tree(plan.budget, coding, settings)
    if most < min(_FEWEST_ROWS, plan.n_rows):
        raise InputError(
            f"The memory for each task leaves room for {most} rows in a tree. Raise it, or use fewer trees."
        )
    drawing = ForestDraws.of(settings, plan.seed, plan.class_sizes, bool(coding.n_classes), most)
    tasks = _tasks(n_trees, int(drawing.draws.quotas.sum()) + 1, plan, cluster.slots)
    targets = cluster.share(None if coding.n_classes else plan.target_values)

    def send(block: Block) -> Iterator[tuple[int, _Rows]]:
        for task, numbers in enumerate(tasks):
            counts = np.array([drawing.draws.counts(block, number) for number in numbers])
            if len(rows := np.flatnonzero(counts.any(axis=0))):
                yield task, _Rows(block.key, block.codes.take(rows, axis=1), block.y[rows], counts.take(rows, axis=1))

    def grow(task: int, pairs: Iterator[tuple[int, _Rows]]) -> Iterator[_Grown]:
        return _grow(tasks[task], pairs, shared.value, settings, drawing, targets.value)

    growing = cluster.keep(cluster.deal(plan.blocks.flatMap(send), len(tasks)).mapPartitionsWithIndex(grow))
    grown = _fetch(cluster, growing, part(progress, 0, 0.8))
    trees = Trees.pack(
        [each.tree for each in grown], midpoints(coding.column_book), np.zeros(max(coding.n_classes, 1)), averaged=True
    )
    fit = coding.fold(Fit(trees, {"impurity": np.mean([each.impurity for each in grown], axis=0)}))
    figures = fit.importances | {
        name: np.array([each.statistics[name] for each in grown]) for name in grown[0].statistics
    }
    figures["rows_left_out"] = plan.n_rows - figures["rows_used"]
    figures["rows_dropped"] = np.array([drawing.n_dropped(number) for number in range(n_trees)])
    samples = None if coding.n_classes else np.concatenate([np.asarray(each.samples) for each in grown])
    del grown, trees
    found, unseen = review_forest(plan, fit.trees, drawing.draws, samples, part(progress, 0.8, 1))
    return Outcome(fit.trees, figures | found, unseen)


def _tasks(n_trees: int, n_draws: int, plan: Plan, slots: int) -> list[range]:
    """Trees that share a task share its copy of their rows. How they are grouped does not change them."""
    capacity = rows_per_task(plan.budget, plan.coding)
    n_held = min(plan.n_rows, capacity)
    fitting = n_trees if plan.n_rows <= capacity else capacity // n_draws
    # The counts of all a task's trees take at most an eighth of the budget.
    per_task = max(1, min(fitting, _ROW_TREES_PER_TASK // n_draws, plan.budget // 8 // (4 * n_held)))
    n_tasks = min(n_trees, -(-n_trees // (per_task * slots)) * slots)
    return [range(n_trees * task // n_tasks, n_trees * (task + 1) // n_tasks) for task in range(n_tasks)]


def _fetch(cluster: Cluster, growing: Rdd, progress: Progress) -> list[_Grown]:
    """In portions, which the driver's Java heap can hold whatever the size of the forest."""
    measure = growing.mapPartitions(lambda trees: [sum(each.n_bytes for each in trees)])
    sizes = np.array(cluster.run(measure.collect, part(progress, 0, 0.95)))
    require_memory(3 * sizes.sum(), "receiving the forest")
    portion_of = (sizes.cumsum() - sizes) // _BYTES_PER_FETCH
    portions, grown = np.unique(portion_of), []
    for number, portion in enumerate(portions):
        tasks = np.flatnonzero(portion_of == portion).tolist()
        grown += cluster.run(
            lambda tasks=tasks: cluster.context.runJob(growing, iter, tasks),  # type: ignore[misc]
            nth_part(part(progress, 0.95, 1), number, len(portions)),
        )
    return grown


def _grow(
    numbers: range,
    pairs: Iterator[tuple[int, _Rows]],
    coding: Coding,
    settings: ForestClassSettings,
    drawing: ForestDraws,
    targets: Array | None,
) -> Iterator[_Grown]:
    pieces = sorted((rows for _, rows in pairs), key=lambda rows: rows.key)  # they arrive in any order
    codes = coding.columns(np.concatenate([rows.codes for rows in pieces], axis=1))
    y, counts = np.concatenate([rows.y for rows in pieces]), np.concatenate([rows.counts for rows in pieces], axis=1)
    del pieces
    book, ranks = midpoints(coding.column_book), ranks_of(codes, coding.column_book)
    per_draw = drawing.weights[y.astype(np.intp) if coding.n_classes else 0]
    # The rows have been drawn already, so the engine is to take all that have a weight.
    as_drawn: dict[str, Any] = {"bootstrap": False, "max_samples": 1.0, "max_samples_per_class": None}
    single = replace(settings, n_estimators=1, n_jobs=1, class_weight=None, every_class=False, **as_drawn)
    for number, drawn in zip(numbers, counts, strict=True):
        seed = int(np.random.default_rng((*drawing.draws.seed, number, 1)).integers(2**31))
        training = Training(None, y, coding.n_classes, book.categorical, drawn * per_draw)
        fit = grow_forest(training, replace(single, random_state=seed), ranks=ranks)
        trees = _with_codebook(fit.trees, book)
        samples = None if targets is None else _leaf_samples(trees, number, codes, y, drawn, targets)
        statistics = {name: int(values[0]) for name, values in fit.history.items()}
        yield _Grown(trees[0], fit.importances["impurity"], statistics, samples)


def _with_codebook(trees: Trees, book: Codebook) -> Trees:
    """The same trees, with their tests numbered in a codebook that has all their edges."""
    own = trees.codebook
    places = np.zeros(len(own.edges), np.uint32)
    for column in np.flatnonzero(own.sizes):
        places[own.starts[column] : own.starts[column + 1]] = np.searchsorted(
            book.edges_of(column), own.edges_of(column)
        )
    nodes = trees.nodes.copy()
    numeric = np.flatnonzero(nodes["test"] & 3 != IN_SET)
    tests = nodes["test"][numeric]
    nodes["test"][numeric] = places[own.starts[nodes["feature"][numeric]] + (tests >> 2)] << 2 | tests & 3
    return replace(trees, nodes=nodes, codebook=book)


def _leaf_samples(trees: Trees, number: int, codes: Array, y: Array, drawn: Array, targets: Array) -> Array:
    """As in engine/quantiles.py: each tree keeps another quantile of the targets in its leaves."""
    rows = np.flatnonzero(drawn).astype(np.uint32)
    leaves = Walker(len(y)).leaves(trees, slice(0, 1), codes, rows)[0][rows]
    grades = np.searchsorted(targets[:-1] / 2 + targets[1:] / 2, y[rows]).astype(np.uint64)
    ordered, sizes = np.sort(leaves.astype(np.uint64) << np.uint64(16) | grades), np.bincount(leaves)
    return ordered[np.cumsum(sizes) - sizes + (sizes * ((0.5 + number * _GOLDEN) % 1)).astype(np.intp)].astype(
        np.uint16
    )
