"""Growing a forest on executors: each tree's rows are sent to one task, where the engine grows it."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from ..engine.coding import Array, Codebook
from ..engine.errors import InputError, require_memory
from ..engine.forest import grow_forest, variables_per_split
from ..engine.parameters import ForestClassSettings, balances_classes
from ..engine.quantiles import LeafSampler
from ..engine.ranking import ranks_of
from ..engine.training import Fit, Training
from ..engine.trees import IN_SET, LEAF, NODE, Tree, Trees
from ..engine.walking import Walker
from ..engine.work import Progress, nth_part, part
from .coded import Block, Coding
from .draws import ForestDraws, KnownBags
from .jobs import Cluster, Rdd
from .plan import Outcome, Plan
from .review import review_forest

_FEWEST_ROWS = 100
_WORKSPACE_BYTES = 220  # for each row, beside its codes
_TREE_BYTES = 8  # for each row of a classification tree that is grown to the end; it is more for noisy data
_ROW_TREES_PER_TASK = 25_000_000  # some seconds of work: what a lost worker costs, and a step of progress
_TREES_PER_COPY = 12  # sending the rows to a task takes as long as growing one or two trees on them
_BYTES_PER_FETCH = 2**27


class _Rows(NamedTuple):
    key: tuple[int, int]
    codes: Array
    y: Array
    counts: Array  # the task's trees by rows


class _Grown(NamedTuple):
    """One task's trees."""

    fit: Fit
    samples: Array  # for intervals: a target from each leaf, if the target is numeric

    @property
    def n_bytes(self) -> int:
        return self.fit.trees.nodes.nbytes + self.fit.trees.leaves.nbytes + self.fit.trees.sets.nbytes


def rows_per_task(budget: int, coding: Coding) -> int:
    # Codes are held as they arrived, joined, and expanded into columns.
    return budget // (_WORKSPACE_BYTES + 4 * coding.book.n_features + 2 * len(coding.sources))


def tree_bytes(n_rows: float, coding: Coding, settings: ForestClassSettings) -> float:
    """An estimate, for a tree that is grown on so many rows."""
    leaf_bytes = NODE.itemsize + LEAF.itemsize * max(coding.n_classes, 1)
    per_row = (_TREE_BYTES if coding.n_classes else leaf_bytes / 2) / (
        settings.min_samples_leaf or (1 if coding.n_classes else 5)
    )
    return min(n_rows * per_row, leaf_bytes * 2 ** min(settings.max_depth or 64, 64))


def rows_per_tree(budget: int, coding: Coding, settings: ForestClassSettings) -> int:
    """A task must hold a tree's rows to grow it, and later the whole forest to test it."""
    for_a_tree, most = budget / settings.n_estimators, rows_per_task(budget, coding)
    return (
        most if tree_bytes(most, coding, settings) <= for_a_tree else int(for_a_tree / tree_bytes(1, coding, settings))
    )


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
    tasks = _tasks(settings, int(drawing.draws.quotas.sum()) + 1, plan)
    targets = cluster.share(None if coding.n_classes else plan.target_values)

    def send(block: Block) -> Iterator[tuple[int, _Rows]]:
        for task, numbers in enumerate(tasks):
            counts = np.array([drawing.draws.counts(block, number) for number in numbers])
            rows = np.flatnonzero(counts.any(axis=0))
            if len(rows) > 0.99 * len(block.y):  # quicker than leaving out the few
                yield task, _Rows(block.key, block.codes, block.y, counts)
            elif len(rows):
                yield task, _Rows(block.key, block.codes.take(rows, axis=1), block.y[rows], counts.take(rows, axis=1))

    def grow(task: int, pairs: Iterator[tuple[int, _Rows]]) -> Iterator[_Grown]:
        yield _grow(tasks[task], pairs, shared.value, settings, drawing, targets.value)

    growing = cluster.keep(cluster.deal(plan.blocks.flatMap(send), len(tasks)).mapPartitionsWithIndex(grow))
    grown = _fetch(cluster, growing, part(progress, 0, 0.8))
    samples = None if coding.n_classes else np.concatenate([each.samples for each in grown])
    fit = coding.fold(_joined([each.fit for each in grown], coding.column_book.midpoints()))
    del grown
    figures = fit.importances | fit.history
    figures["rows_left_out"] = plan.n_rows - figures["rows_used"]
    figures["rows_dropped"] = np.array([drawing.n_dropped(number) for number in range(n_trees)])
    found, unseen = review_forest(
        plan, fit.trees, drawing.draws, samples, balances_classes(vars(learner)), part(progress, 0.8, 1)
    )
    return Outcome(fit.trees, figures | found, unseen)


def _tasks(settings: ForestClassSettings, n_draws: int, plan: Plan) -> list[range]:
    """Trees that share a task share its copy of their rows. How they are grouped does not change them."""
    n_trees, slots, capacity = settings.n_estimators, plan.cluster.slots, rows_per_task(plan.budget, plan.coding)
    n_held = min(plan.n_rows, capacity)
    fitting = n_trees if plan.n_rows <= capacity else capacity // n_draws
    # The counts of all a task's trees take at most an eighth of the budget.
    fitting = min(
        fitting, plan.budget // 8 // (4 * n_held), int(_BYTES_PER_FETCH / tree_bytes(n_draws, plan.coding, settings))
    )
    per_task = max(1, min(fitting, max(_TREES_PER_COPY, _ROW_TREES_PER_TASK // n_draws)))
    n_tasks = min(n_trees, -(-n_trees // (per_task * slots)) * slots)
    return [range(n_trees * task // n_tasks, n_trees * (task + 1) // n_tasks) for task in range(n_tasks)]


def _fetch(cluster: Cluster, growing: Rdd, progress: Progress) -> list[_Grown]:
    """In portions, which the driver's Java heap can hold whatever the size of the forest."""
    sizes = np.array(cluster.run(growing.map(lambda each: each.n_bytes).collect, part(progress, 0, 0.95)))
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
) -> _Grown:
    pieces = sorted((rows for _, rows in pairs), key=lambda rows: rows.key)  # they arrive in any order
    codes = coding.columns(np.concatenate([rows.codes for rows in pieces], axis=1))
    y, counts = np.concatenate([rows.y for rows in pieces]), np.concatenate([rows.counts for rows in pieces], axis=1)
    del pieces
    book = coding.column_book
    weights = drawing.weights[y.astype(np.intp)] if coding.n_classes else np.ones(len(y))
    bags = KnownBags.of(counts.__getitem__, weights, drawing.draws.seed[0], numbers.start)
    training = Training(None, y, coding.n_classes, book.categorical)
    fit = grow_forest(
        training, replace(settings, n_estimators=len(numbers), n_jobs=1), ranks=ranks_of(codes, book), bags=bags
    )
    samples = np.zeros(0, np.uint16)
    if targets is not None:
        samples = _leaf_samples(_with_codebook(fit.trees, book.midpoints()), numbers, codes, y, counts, targets)
    return _Grown(replace(fit, sampler=None), samples)


def _joined(fits: list[Fit], book: Codebook) -> Fit:
    """One forest from several, each of which tests some of the edges of `book`."""
    forests = [_with_codebook(fit.trees, book) for fit in fits]
    # Each is packed as if it were one tree, and its own trees are then told apart again.
    trees = Trees.pack([Tree(each.nodes, each.leaves, each.sets) for each in forests], book, forests[0].base, True)
    trees = replace(
        trees,
        node_starts=np.cumsum(np.concatenate([[0], *(np.diff(each.node_starts) for each in forests)])),
        leaf_starts=np.cumsum(np.concatenate([[0], *(np.diff(each.leaf_starts) for each in forests)])),
    )
    impurity = np.average([fit.importances["impurity"] for fit in fits], axis=0, weights=[*map(len, forests)])
    history = {name: np.concatenate([fit.history[name] for fit in fits]) for name in fits[0].history}
    return Fit(trees, {"impurity": impurity}, history)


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


def _leaf_samples(trees: Trees, numbers: range, codes: Array, y: Array, counts: Array, targets: Array) -> Array:
    walker, sampler, samples = Walker(len(y)), LeafSampler.of(y, targets), []
    for tree, number in enumerate(numbers):
        found = walker.leaves(trees, slice(tree, tree + 1), codes, np.flatnonzero(counts[tree]).astype(np.uint32))[0]
        samples.append(sampler.samples(found, counts[tree], len(trees[tree].leaves), number))
    return np.concatenate(samples)
