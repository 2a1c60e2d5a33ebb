"""Which settings tuning tries."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..engine.errors import InputError, listed
from ..learners import EnsembleLearner, ForestLearner

#: By parameter: lowest, highest, step.
Space = Mapping[str, tuple[float, float, float]]
Point = dict[str, Any]

GRID, QUICK, ROBUST = "Grid search", "Random search, quick", "Random search, robust"
MAX_TRIALS = 10_000


def tunable(learner: EnsembleLearner, n_columns: int) -> dict[str, tuple[float, float, float]]:
    """Every parameter that can be tuned, with a sensible range. `n_columns` is counted after preprocessing."""
    space = {name: parameter.search for name, parameter in learner.declared().items() if parameter.search}
    if "max_features" in space:
        step = max(1, round(min(n_columns, 10 * math.isqrt(n_columns)) / 5))
        low, high = min(step, math.isqrt(n_columns)), min(n_columns, 6 * step)
        space["max_features"] = (low, high - (high - low) % step, step)
    return space


def usually_tuned(learner: EnsembleLearner) -> list[str]:
    if isinstance(learner, ForestLearner):
        return ["max_features", "min_samples_leaf"]
    return ["n_estimators", "learning_rate", "max_depth"]


def _n_values(low: float, high: float, step: float) -> int:
    return math.floor((high - low) / step + 1e-9) + 1


def grid_size(learner: EnsembleLearner, space: Space) -> int:
    """Also checks the ranges."""
    declared = learner.declared()
    if not space:
        raise InputError("Choose at least one setting to tune.")
    for name, (low, high, step) in space.items():
        if name not in declared or not declared[name].search:
            raise InputError(f"'{name}' cannot be tuned. These can: {listed(tunable(learner, 1), 10)}.")
        if not (low <= high and step > 0):
            raise InputError(
                f"{declared[name].label}: the lower bound must not exceed the upper, and the step must be above 0."
            )
        if declared[name].is_whole and not all(float(number).is_integer() for number in (low, step)):
            raise InputError(f"{declared[name].label}: the bounds and the step must be whole numbers.")
        for place in (0, min(1, _n_values(low, high, step) - 1), _n_values(low, high, step) - 1):
            declared[name].check(name, _point(learner, {name: space[name]}, (place,))[name])
    return math.prod(_n_values(*limits) for limits in space.values())


def points(learner: EnsembleLearner, space: Space, method: str, n_trials: int, seed: int) -> list[Point]:
    size, counts = grid_size(learner, space), [_n_values(*limits) for limits in space.values()]
    if method not in (GRID, QUICK, ROBUST):
        raise InputError(f"'{method}' is not a way to search. Use {listed([GRID, QUICK, ROBUST])}.")
    wanted = size if method == GRID else min(n_trials, size)
    if not 1 <= wanted <= MAX_TRIALS:
        raise InputError(
            f"That makes {wanted:,} trials, and the limit is {MAX_TRIALS:,}. Use larger steps or a random search."
        )
    if wanted == size:
        return [_point(learner, space, places) for places in itertools.product(*map(range, counts))]
    # A Latin hypercube: each parameter's range is cut into as many strata as trials, and each is used once.
    random, chosen = np.random.default_rng(seed), dict[tuple[int, ...], None]()
    while len(chosen) < wanted:
        strata = [(random.permutation(wanted) + random.random(wanted)) / wanted * count for count in counts]
        chosen |= dict.fromkeys(tuple(map(int, places)) for places in zip(*strata, strict=True))
    return [_point(learner, space, places) for places in list(chosen)[:wanted]]


def _point(learner: EnsembleLearner, space: Space, places: tuple[int, ...]) -> Point:
    declared = learner.declared()
    values = {name: low + place * step for (name, (low, _, step)), place in zip(space.items(), places, strict=True)}
    return {
        name: round(value) if declared[name].is_whole else round(float(value), 10) for name, value in values.items()
    }
