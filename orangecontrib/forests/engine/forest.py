"""Growing a random forest: whole trees on each thread, each from a seed of its own."""

import math
from typing import NamedTuple

import numpy as np

from .bins import N_BINS
from .coding import Array
from .errors import InputError, require_memory
from .growing import SETS_FULL, grow_tree, make_workspace
from .parameters import ForestClassSettings, ForestSettings
from .ranking import Ranks, rank
from .sampling import Bags
from .scratch import MAX_VARIABLES, Rules
from .training import Fit, Training
from .trees import Tree, Trees
from .work import Progress, blocks, in_parallel, part, per_thread, silent

TREE_STATISTICS = ("rows_used", "rows_left_out", "depth", "inner_nodes", "leaves")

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
    target = np.ascontiguousarray((training.y_columns * scales).T)
    stop = np.zeros(1, np.bool_)
    grower = per_thread(lambda: _Grower(ranks, target, order.astype(np.uint32), bags, rules, stop))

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
        ranks.book,
        np.zeros(training.n_outputs),
        averaged=True,
        midway=True,
    )
    impurity = gains / n_trees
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
        self._ranks, self._order, self._bags, self._rules, self._stop = ranks, order, bags, rules, stop
        self._work = make_workspace(ranks, target, rules)

    def grow(self, number: int) -> _Grown:
        counts, seed = self._bags.draw(number)
        counts = counts.astype(np.int64, copy=False)
        while True:
            work, gains = self._work, np.zeros(len(self._ranks.variables.columns))
            n_nodes, n_entries, n_set_bytes, n_used, depth = grow_tree(
                self._ranks.variables,
                self._ranks.lists,
                self._order,
                self._bags.weight_per_draw,
                counts,
                seed,
                self._rules,
                work,
                gains,
                self._stop,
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
    if n_features > MAX_VARIABLES:
        raise InputError(f"There are {n_features:,} variables, and the limit is {MAX_VARIABLES:,}.")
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
        n_responses=0 if training.n_classes else training.n_outputs,
        n_bins=2**16 if exact else N_BINS,
        most_unbinned=1024 if exact else 32,
        n_at_once=1 if exact else 16,
    )
