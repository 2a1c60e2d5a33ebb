"""Friedman's H: how much of two variables' joint effect is more than the sum of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from Orange.base import Model

from ..engine.coding import Array
from ..engine.work import Progress, silent
from .curves import dependence, find_variables, grid_of, is_walked
from .metrics import ratio
from .subject import Subject, additive_scale, possible_outputs, prediction_label


@dataclass(frozen=True)
class Interactions:
    model: Model
    pairs: list[tuple[str, str]]
    #: For each pair, outputs by outputs: the covariance over the rows of its joint effect,
    joint: Array
    #: and of what is left of that without the two variables' own effects.
    excess: Array

    def scale(self, output: int) -> tuple[Array, str]:
        """Probabilities would show interactions in a boosted model that has none, so its margins are used."""
        if is_walked(self.model) and possible_outputs(self.model)[output]:
            return additive_scale(self.model, output)
        return np.eye(self.joint.shape[-1])[output], prediction_label(self.model, output)

    def frame(self, output: int = 0) -> pd.DataFrame:
        """The strongest pair first. H is a share, which can be large for two variables that hardly
        matter, so pairs are ranked by its numerator: the strength, in units of the prediction."""
        worth = self.scale(output)[0]
        joint, excess = (np.sqrt(np.maximum(each @ worth @ worth, 0)) for each in (self.joint, self.excess))
        frame = pd.DataFrame(self.pairs, columns=["First", "Second"])
        frame["Strength"], frame["H"] = excess, np.nan_to_num(ratio(excess, joint))
        return frame.sort_values("Strength", ascending=False, kind="stable", ignore_index=True)


def interactions(subject: Subject, names: Sequence[str], progress: Progress = silent) -> Interactions:
    """Every pair of the named variables, of which there must be two or more."""
    n_points, n_rows = (20, 500) if is_walked(subject.model) else (8, 100)
    places, model = list(dict.fromkeys(find_variables(subject, names))), subject.model
    grids, cells = {}, {}
    for place in places:
        grids[place], cells[place] = _snapped(subject, place, n_points)
    pairs, x = list(combinations(places, 2)), subject.x[np.random.default_rng(0).permutation(len(subject.x))[:n_rows]]
    found = dependence(model, x, grids, [*([place] for place in places), *pairs], "margin", progress)
    alone, n_outputs = dict(zip(places, found, strict=False)), found[0].shape[-1]

    joint, excess = np.zeros((2, len(pairs), n_outputs, n_outputs))
    for number, ((a, b), together) in enumerate(zip(pairs, found[len(places) :], strict=True)):
        known = (cells[a] >= 0) & (cells[b] >= 0)
        if known.any():
            i, j = cells[a][known], cells[b][known]
            joint[number] = _covariance(together[i, j])
            excess[number] = _covariance(together[i, j] - alone[a][i] - alone[b][j])
    named = [(subject.variables[a].name, subject.variables[b].name) for a, b in pairs]
    return Interactions(model, named, joint, excess)


def _snapped(subject: Subject, place: int, n_points: int) -> tuple[Array, Array]:
    """A grid that follows the data, and each row's nearest point in it; -1 for a missing value."""
    grid, values = grid_of(subject, place, n_points), subject.x[:, place]
    if subject.variables[place].is_discrete:
        return grid, pd.Index(grid).get_indexer(values)
    if len(np.unique(column := subject.column(place))) > n_points:
        grid = np.unique(np.quantile(column, (np.arange(n_points) + 0.5) / n_points, method="nearest"))
    return grid, np.where(np.isnan(values), -1, np.searchsorted(grid[:-1] / 2 + grid[1:] / 2, values))


def _covariance(effects: Array) -> Array:
    centred = effects - effects.mean(axis=0)
    centred[np.abs(centred) < 1e-11 * np.abs(effects).max(axis=0)] = 0  # or H would be a ratio of rounding errors
    return centred.T @ centred / len(effects)
