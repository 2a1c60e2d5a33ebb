"""Growing a random forest: whole trees on each thread, each from a seed of its own."""

import math
from typing import NamedTuple

import numpy as np

from .coding import Array, Codebook, Ranks, rank
from .errors import InputError, require_memory
from .growing import BIN_BITS, SETS_FULL, grow_tree, make_workspace
from .loading import Rules, Sample
from .parameters import ForestClassSettings, ForestSettings
from .sampling import Bags
from .scratch import make_scratch
from .training import Fit, Training
from .trees import LOWEST_EDGE, Tree, Trees
from .work import Progress, blocks, in_parallel, part, per_thread, silent

TREE_STATISTICS = ("rows_used", "rows_left_out", "depth", "inner_nodes", "leaves")

_EXACT_BIN_BITS = 16
_ROWS_PER_TASK = 50_000


class _Grown(NamedTuple):
    tree: Tree
    gains: Array
    statistics: tuple[int, ...]


def grow_forest(
    training: Training,
    settings: ForestSettings,
    progress: Progress = silent,
    ranks: Ranks | None = None,
    bags: Bags | None = None,
) -> Fit:
    """`ranks` spares ranking the same rows again for each of many forests; `bags` replaces the usual sampling."""
    by_class = settings if training.n_classes and isinstance(settings, ForestClassSettings) else ForestClassSettings()
    bags = bags or _bags(training, settings, by_class)
    rules = _rules(training, bags, settings, by_class)
    if ranks is None:
        ranks = rank(training.x, training.categorical, settings.n_jobs, part(progress, 0, 0.05))
    n_trees, n_rows = settings.n_estimators, len(training.y)
    order = np.argsort(training.labels.astype(np.uint16), kind="stable") if training.n_classes else np.arange(n_rows)
    scales = _scales(training)
    target = (training.y * scales).ravel()
    stop = np.zeros(1, np.bool_)
    grower = per_thread(lambda: _Grower(ranks, target, order, bags, rules, stop))

    def grow_some(numbers: slice) -> list[_Grown]:
        return [grower().grow(number) for number in range(n_trees)[numbers]]

    tasks = blocks(n_trees, _ROWS_PER_TASK // n_rows, settings.n_jobs)
    trees: list[Tree] = []
    statistics, gains = [], np.zeros(len(training.categorical))
    for batch in in_parallel(grow_some, tasks, settings.n_jobs, part(progress, 0.05, 1), lambda: stop.fill(True)):
        if not trees:
            size = batch[0].tree.nodes.nbytes + batch[0].tree.leaves.nbytes + batch[0].tree.sets.nbytes
            require_memory(2 * size * n_trees, f"a forest of {n_trees:,} trees on {n_rows:,} rows")
        for grown in batch:
            trees.append(grown.tree)
            statistics.append(grown.statistics)
            gains += grown.gains

    packed = Trees.pack(
        trees,
        midpoints(Codebook(ranks.values, ranks.starts, ranks.categorical)),
        np.zeros(training.n_outputs),
        averaged=True,
    )
    # The search works in half units of Gini impurity, and on the scaled target.
    impurity = gains / n_trees * (2 if training.n_classes and not rules.entropy else 1)
    if not training.n_classes:
        packed.leaves["value"].reshape(-1, len(scales))[:] /= scales
    if not training.n_classes and not training.responses:
        with np.errstate(over="ignore"):
            impurity = impurity / scales[0] / scales[0]
    return Fit(
        packed,
        importances={"impurity": impurity},
        history=dict(zip(TREE_STATISTICS, np.array(statistics).T, strict=True)),
        sampler=bags,
    )


def _scales(training: Training) -> Array:
    """For a single number, a power of two that keeps its squares finite."""
    if training.n_classes or training.responses:
        return training.scales
    return np.array([math.ldexp(1.0, -max(math.frexp(np.abs(training.y).max())[1], -1000))])


class _Grower:
    """One thread's means of growing trees."""

    def __init__(self, ranks: Ranks, target: Array, order: Array, bags: Bags, rules: Rules, stop: Array) -> None:
        self._ranks, self._bags, self._rules, self._stop, n_rows = ranks, bags, rules, stop, len(order)
        spaces = np.empty(n_rows, np.uint32), np.empty(n_rows), np.empty(n_rows, np.int64)
        self._sample = Sample(target, bags.weight_per_draw, order.astype(np.uint32), *spaces)
        self._work = make_workspace(len(ranks.codes), len(bags.weights), rules)
        self._scratch = make_scratch(ranks, rules.n_classes, rules.n_columns, rules.bin_bits)

    def grow(self, number: int) -> _Grown:
        counts, seed = self._bags.draw(number)
        counts = counts.astype(np.int64, copy=False)
        while True:
            work, gains = self._work, np.zeros(len(self._ranks.categorical))
            n_nodes, n_entries, n_set_bytes, n_used, depth = grow_tree(
                self._ranks, self._sample, counts, self._rules, seed, work, self._scratch, gains, self._stop
            )
            if n_nodes != SETS_FULL:
                break
            self._work = work._replace(sets=np.empty(8 * len(work.sets), np.uint8))
        tree = Tree(_copy(work.nodes[:n_nodes]), _copy(work.leaves[:n_entries]), work.sets[:n_set_bytes].copy())
        n_left_out = int(np.count_nonzero(self._bags.left_out(counts)))
        return _Grown(tree, gains, (n_used, n_left_out, depth, n_nodes, n_nodes + 1))


def _copy(records: Array) -> Array:
    return records.view(np.uint8).copy().view(records.dtype)


def variables_per_split(setting: object, n_features: int, classifies: bool) -> int:
    match setting:
        case "auto":
            return variables_per_split("sqrt" if classifies else "third", n_features, classifies)
        case "sqrt":
            return math.isqrt(n_features)
        case "third":
            return max(1, n_features // 3)
        case float() | np.floating():
            return max(1, int(setting * n_features))
        case int() | np.integer():
            if setting > n_features:
                raise InputError(
                    f"Variables per split (max_features) is {setting}, but there are only {n_features} variables."
                )
            return int(setting)
    return n_features


def _bags(training: Training, settings: ForestSettings, by_class: ForestClassSettings) -> Bags:
    weights = training.weights_with(by_class.class_weight)
    weights = np.ones(len(training.y)) if weights is None else weights / weights[weights > 0].mean()
    cap = by_class.max_samples_per_class
    if cap == "smallest":
        sizes = np.bincount(training.labels[weights > 0])
        cap = int(sizes[sizes > 0].min())
    size = np.asarray(settings.max_samples or 1.0).item()
    labels = training.labels if training.n_classes else None
    return Bags(
        settings.draw_seed(), weights, training.groups, labels, size, settings.bootstrap, cap, by_class.every_class
    )


def _rules(training: Training, bags: Bags, settings: ForestSettings, by_class: ForestClassSettings) -> Rules:
    n_features = len(training.categorical)
    n_tried = variables_per_split(settings.max_features, n_features, training.is_categorical)
    min_leaf = int(settings.min_samples_leaf or (1 if training.is_categorical else 5))
    # With all rows and all variables this is a CART tree, whose splits should be the very best.
    exact = bags.takes_all and n_tried == n_features
    return Rules(
        n_classes=training.n_classes,
        n_tried=n_tried,
        max_depth=int(settings.max_depth or 2**31),
        min_leaf=min_leaf,
        min_split=max(int(settings.min_samples_split), 2 * min_leaf),
        entropy=by_class.criterion == "entropy",
        majority=by_class.voting == "majority",
        bin_bits=_EXACT_BIN_BITS if exact else BIN_BITS,
        n_columns=training.n_outputs if training.responses else 0,
    )


def midpoints(book: Codebook) -> Codebook:
    """Edges that give the book's values the same codes, but lie midway between them."""
    values, edges = book.edges, book.edges.copy()
    edges[1:] = np.minimum(np.nextafter(values[:-1] / 2 + values[1:] / 2, np.inf), values[1:])
    edges[book.starts[:-1][book.sizes > 0]] = LOWEST_EDGE
    return Codebook(np.where(np.repeat(book.categorical, book.sizes), values, edges), book.starts, book.categorical)
