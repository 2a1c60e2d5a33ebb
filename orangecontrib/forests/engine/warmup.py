"""The stages in which the engine's kernels are compiled. Run this module to compile them all now."""

import numpy as np

from .coding import LOWEST_EDGE, Array, Codebook
from .compiling import Stage
from .dependence import Grids, sweep
from .forest import grow_forest
from .out_of_bag import out_of_bag
from .parameters import ForestSettings
from .permutation import losses_on_data, losses_out_of_bag, shuffles
from .prediction import predict
from .proximity import Neighbours
from .quantiles import LeafSampler
from .sampling import Bags
from .shapley import shapley_values
from .training import Fit, Training
from .trees import LEAF, NODE, Tree, Trees
from .voting import winners


def _rows(count: int) -> Training:
    x: Array = np.arange(float(count))[:, None]
    return Training(x, x[:, 0].copy(), 0, np.zeros(1, np.bool_))


def _stump() -> tuple[Training, Fit]:
    """Something to walk, without the kernel that grows trees."""
    nodes, leaves = np.array([(0, 4, (~0, ~1))], NODE), np.array([(0, 1, 0), (1, 1, 0)], LEAF)
    book = Codebook.of([np.array([LOWEST_EDGE, 1.0])], np.zeros(1, np.bool_))
    trees = Trees.pack([Tree(nodes, leaves, np.zeros(0, np.uint8))], book, np.zeros(1), averaged=True)
    return _rows(2000), Fit(trees, {}, sampler=Bags(0, np.ones(2000), None, None, 1.0, True))


def _walk(training: Training, fit: Fit) -> None:
    for rows in (training.x, training.x[:1]):
        predict(fit.trees, rows)
    out_of_bag(training, fit)


def _analyse(training: Training, fit: Fit) -> None:
    trees, x, variables = fit.trees, training.x[:2], np.zeros(1, np.intp)
    LeafSampler.of(training.y, training.y).samples(np.zeros(len(training.y), np.uint32), training.y, 1, 0)
    winners(trees, training.x)
    losses_out_of_bag(training, fit, variables)
    losses_on_data(trees, training.take(np.arange(2)), variables, shuffles(2, 1, 0))
    sweep(trees, x, Grids(x, variables, np.array([2])), [[0]])
    shapley_values(trees, x, variables, np.ones(1))
    neighbours = Neighbours.of(trees, x)
    neighbours.distances()
    neighbours.squared_sums(neighbours)


def growing() -> None:
    grow_forest(_rows(9), ForestSettings(1))


def walking() -> None:
    _walk(*_stump())


def analysing() -> None:
    _analyse(*_stump())


def wide_codes() -> None:
    """For sparse data, and for variables of more values than 16 bits can number. Few tables have either."""
    training = _rows(70_000)
    fit = grow_forest(training, ForestSettings(2, min_samples_leaf=1, bootstrap=False))
    _walk(training, fit)
    _analyse(training, fit)


#: Two processes share what training and predicting need.
FIRST_MODEL = (Stage(growing), Stage(walking))
ANALYSIS = (*FIRST_MODEL, Stage(analysing, after=FIRST_MODEL[1:]))
ENGINE = (*ANALYSIS, Stage(wide_codes, after=ANALYSIS))

if __name__ == "__main__":
    for stage in ENGINE:
        stage.exercise()
        stage.marker.touch()
