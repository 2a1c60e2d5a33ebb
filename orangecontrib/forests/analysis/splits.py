"""Which rows validate. Every way is stratified, and keeps the rows of a group together."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from Orange.data import Table

from ..engine.coding import Array
from ..engine.errors import InputError, listed
from ..engine.holdout import hold_out
from ..engine.training import number_groups
from ..learners.tables import groups_of
from .models import target_values
from .places import block_numbers, places_of, suggested_block_size

HOLD_OUT, FOLDS, GROUPS, BLOCKS = "Hold out", "Cross-validation", "By group column", "Spatial blocks"
MAX_RUNS = 1000


@dataclass(frozen=True)
class Scheme:
    method: str = HOLD_OUT
    share: float = 0.1  # held out
    n_runs: int = 1  # of holding out
    n_folds: int = 5
    group_column: str = ""
    block_size: float | None = None  # in metres or map units; None takes the suggested size
    seed: int = 0


@dataclass(frozen=True)
class Splits:
    tests: list[Array]  # the validation rows of each run
    description: str
    warnings: list[str]
    is_partition: bool  # whether every row validates exactly once

    def fold_numbers(self) -> Array:
        numbers = np.empty(sum(map(len, self.tests)))
        for number, rows in enumerate(self.tests):
            numbers[rows] = number
        return numbers


def k_folds(y: Array, classifies: bool, groups: Array | None, k: int, seed: int) -> Array:
    """Each row's fold. Classes, or the range of a numeric target, are spread evenly over the folds."""
    random = np.random.default_rng(seed)
    n_units = len(y) if groups is None else len(np.unique(groups))
    if not 2 <= k <= min(n_units, MAX_RUNS):
        units = "rows" if groups is None else "groups"
        raise InputError(
            f"{k} folds are not possible with {n_units:,} {units}. Choose from 2 to {min(n_units, MAX_RUNS):,}."
        )
    strata = (
        y.astype(np.intp) if classifies else np.argsort(np.argsort(y, kind="stable")) * min(10, len(y) // k) // len(y)
    )
    if groups is None:
        return np.argsort(np.lexsort((random.random(len(y)), strata))) % k

    # Largest first, each group joins the fold that has least of what it brings.
    groups = number_groups(groups)
    brings = sp.csr_array((1 / np.bincount(strata)[strata], (groups, strata)))
    order = np.lexsort((random.random(n_units), -(brings * brings).sum(axis=1)))
    held, fold_of = np.zeros((k, brings.shape[1])), np.empty(n_units, np.intp)
    for group in order:
        own = slice(brings.indptr[group], brings.indptr[group + 1])
        fold_of[group] = (held[:, brings.indices[own]] @ brings.data[own] + 1e-9 * held.sum(axis=1)).argmin()
        held[fold_of[group], brings.indices[own]] += brings.data[own]
    return fold_of[groups]


def split(table: Table, scheme: Scheme) -> Splits:
    """Every row of the table must have a target. With several, the first is stratified."""
    target = table.domain.class_vars[0]
    y, groups = target_values(table)[:, 0], groups_of(table)
    kept = "" if groups is None else ", keeping related rows together"
    if scheme.method == HOLD_OUT:
        if not 0 <= scheme.share <= 0.5 or not 1 <= scheme.n_runs <= MAX_RUNS:
            raise InputError(f"Hold out 0 to 50% of the rows, in 1 to {MAX_RUNS:,} runs.")
        if scheme.share == 0:
            return Splits([np.zeros(0, np.intp)], "No rows are held out.", [], False)
        seeds = range(scheme.seed, scheme.seed + scheme.n_runs)
        tests = [np.flatnonzero(hold_out(y, target.is_discrete, groups, scheme.share, seed)) for seed in seeds]
        if not all(map(len, tests)):
            raise InputError("There are too few rows or groups to hold any out.")
        runs = f" in each of {scheme.n_runs} runs" if scheme.n_runs > 1 else ""
        description = f"{scheme.share:.0%} held out at random{runs}{kept}."
    else:
        k, description = scheme.n_folds, f"{scheme.n_folds} random folds{kept}."
        if scheme.method != FOLDS:
            units, what = _units(table, y, scheme)
            groups = _merged(units, groups)
            if groups.max() == 0:
                raise InputError(
                    f"All rows are in one group, so none can be held out: there is just one of the {what}."
                )
            k = min(k, groups.max() + 1)
            description = f"{k} folds of {groups.max() + 1:,} {what}."
        folds = k_folds(y, target.is_discrete, groups, k, scheme.seed)
        tests = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]

    warnings = []
    if target.is_discrete:
        pairs = y[:, None] if groups is None else np.unique(np.column_stack([y, groups]), axis=0)
        if lonely := [target.values[k] for k in np.flatnonzero(np.bincount(pairs[:, 0].astype(np.intp)) == 1)]:
            unit = "row" if groups is None else "group"
            warnings.append(f"A class with one {unit} cannot be validated: {listed(lonely)}.")
    return Splits(tests, description, warnings, scheme.method != HOLD_OUT)


def _units(table: Table, y: Array, scheme: Scheme) -> tuple[Array, str]:
    if scheme.method == GROUPS:
        if scheme.group_column not in table.domain:
            raise InputError(
                f"The data has no column '{scheme.group_column}'."
                if scheme.group_column
                else "Choose the group column."
            )
        return np.asarray(groups_of(table, table.domain[scheme.group_column])), f"groups by '{scheme.group_column}'"
    if scheme.method != BLOCKS:
        raise InputError(
            f"'{scheme.method}' is not a way to validate. Use {listed([HOLD_OUT, FOLDS, GROUPS, BLOCKS])}."
        )
    places, unit = places_of(table)
    size = scheme.block_size or suggested_block_size(places, y, table.domain.class_vars[0].is_discrete, scheme.n_folds)
    return block_numbers(places, size), f"spatial blocks of {size:,.6g} {unit}"


def _merged(units: Array, groups: Array | None) -> Array:
    """Units, with each group that straddles several moved whole into the one that has most of its rows."""
    if groups is None:
        return number_groups(units)
    return number_groups(sp.csr_array((np.ones(len(units)), (groups, units))).argmax(axis=1).ravel()[groups])
