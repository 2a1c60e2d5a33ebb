"""Growing a random forest: whole trees on each thread, each from a seed of its own."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .bins import N_BINS
from .coding import Array
from .errors import InputError, require_memory
from .growing import Draws, Harvest, grow_trees, make_workspace
from .parameters import ForestClassSettings, ForestSettings
from .ranking import Ranks, rank
from .sampling import Bags
from .scratch import MAX_VARIABLES, Rules
from .training import Fit, Training
from .trees import LEAF, NODE, Tree, Trees
from .work import Progress, in_parallel, part, per_thread, silent

TREE_STATISTICS = ("rows_used", "rows_left_out", "depth", "inner_nodes", "leaves")

_ROWS_PER_CALL, _MOST_PER_CALL = 16_000, 25


class _Grown(NamedTuple):
    trees: list[Tree]
    gains: Array
    statistics: Array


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
    order, scales = order.astype(np.uint32), _scales(training)
    target = np.ascontiguousarray((training.y_columns * scales).T)
    stop = np.zeros(1, np.bool_)
    # Small trees share a call. Their number must not follow the threads, or the sum of the gains would.
    per_call = min(_ROWS_PER_CALL // n_rows + 1, _MOST_PER_CALL)
    grower = per_thread(lambda: _Grower(ranks, target, order, bags, rules, stop, per_call))
    tasks = [range(n_trees)[start : start + per_call] for start in range(0, n_trees, per_call)]
    trees: list[Tree] = []
    statistics, gains, growing = [], np.zeros(len(training.categorical)), part(progress, 0.05, 1)
    for grown in in_parallel(lambda task: grower().grow(task), tasks, settings.n_jobs, growing, lambda: stop.fill(1)):
        if not trees:
            size = sum(array.nbytes for array in grown.trees[0])
            require_memory(2 * size * n_trees, f"a forest of {n_trees:,} trees on {n_rows:,} rows")
        trees += grown.trees
        statistics.append(grown.statistics)
        gains += grown.gains

    packed = Trees.pack(trees, ranks.book, np.zeros(training.n_outputs), averaged=True, midway=True)
    impurity = gains / n_trees
    if not training.n_classes:
        packed.leaves["value"].reshape(-1, len(scales))[:] /= scales
    if not training.n_classes and not training.responses:
        with np.errstate(over="ignore"):
            impurity = impurity / scales[0] / scales[0]
    return Fit(
        packed,
        importances={"impurity": impurity},
        history=dict(zip(TREE_STATISTICS, np.hstack(statistics), strict=True)),
        sampler=bags,
    )


def _scales(training: Training) -> Array:
    """For a single number, a power of two that keeps its squares finite."""
    if training.n_classes or training.responses:
        return training.scales
    return np.array([math.ldexp(1.0, -max(math.frexp(np.abs(training.y).max())[1], -1000))])


class _Grower:
    """One thread's means of growing up to `n_trees` trees at a time."""

    def __init__(
        self, ranks: Ranks, target: Array, order: Array, bags: Bags, rules: Rules, stop: Array, n_trees: int
    ) -> None:
        self._ranks, self._order, self._bags, self._rules, self._stop = ranks, order, bags, rules, stop
        self._work, self._counts = make_workspace(ranks, target, rules), np.empty((n_trees, len(order)), np.int32)
        self._nodes = np.empty(self._counts.size, NODE)
        self._leaves = np.empty(self._counts.size * max(rules.n_responses, 1), LEAF)
        self._sets = np.empty(2**16, np.uint8)

    def grow(self, numbers: range) -> _Grown:
        bags, variables, seeds = self._bags, self._ranks.variables, np.empty(len(numbers), np.uint64)
        for place, number in enumerate(numbers):
            self._counts[place], seeds[place] = bags.draw(number)
        draws = Draws(self._order, bags.weight_per_draw, self._counts, seeds)
        while True:
            gains, sizes = np.zeros(len(variables.columns)), np.empty((len(numbers), 5), np.int64)
            out = Harvest(self._nodes, self._leaves, self._sets, gains, sizes)
            if grow_trees(variables, self._ranks.lists, draws, self._rules, self._work, out, self._stop):
                break
            self._sets = np.empty(8 * len(self._sets), np.uint8)
        trees = list(map(Tree, *(_parts(array, lengths) for array, lengths in zip(out[:3], sizes.T, strict=False))))
        n_left_out = [np.count_nonzero(bags.left_out(counts)) for counts in self._counts[: len(numbers)]]
        n_nodes, _, _, n_used, depths = sizes.T
        return _Grown(trees, gains, np.array([n_used, n_left_out, depths, n_nodes, n_nodes + 1]))


def _parts(records: Array, lengths: Array) -> list[Array]:
    """Copies of the first records, in runs of these lengths."""
    ends = [0, *lengths.cumsum().tolist()]
    copy = records[: ends[-1]].view(np.uint8).copy().view(records.dtype)
    return [copy[start:end] for start, end in pairwise(ends)]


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
