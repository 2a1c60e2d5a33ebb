"""Distances, outliers and imputed values from the rows that share a forest's leaves."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import scipy.sparse as sp
from Orange.base import Model
from Orange.data import ContinuousVariable, DiscreteVariable, Domain, Table, Variable
from Orange.data.util import get_unique_names
from Orange.misc import DistMatrix

from ..engine.categories import MANY_LEVELS
from ..engine.coding import Array, dense
from ..engine.errors import InputError, free_memory, listed, require_memory
from ..engine.proximity import Neighbours
from ..engine.work import Progress, nth_part, part, silent
from ..learners import ForestLearner, ForestModel
from ..learners.matching import refuse_infinite
from ..learners.tables import with_metas
from .models import target_values

MAX_MATRIX_ROWS = 20_000
SCORE, SUGGESTION, N_IMPUTED = "Outlier score", "Neighbours' class", "Imputed values"

_MOST_MEETINGS = 4e9  # of two rows in a leaf: a second or two
_MOST_OWN_FORESTS = 100


@dataclass(frozen=True)
class Proximity:
    table: Table
    neighbours: Neighbours
    n_trees: int
    description: str
    warnings: list[str] = field(default_factory=list)

    @property
    def labels(self) -> Array:
        """Each row's class, or -1."""
        if not self.table.domain.has_discrete_class:
            return np.full(len(self.table), -1)
        return np.nan_to_num(dense(self.table.Y).ravel(), nan=-1).astype(np.intp)


def unsupervised_forest(table: Table, n_trees: int = 500, progress: Progress = silent) -> ForestModel:
    """Breiman's: it tells the real rows from a copy in which each column is shuffled on its own."""
    variables = table.domain.attributes
    require_memory(32 * len(table) * len(variables), f"an unsupervised forest on {len(table):,} rows")
    x = dense(table.X)
    kind = DiscreteVariable(get_unique_names(table.domain, "Kind"), ("real", "shuffled"))
    both = np.concatenate([x, np.random.default_rng(0).permuted(x, axis=0)])
    contrast = Table.from_numpy(Domain(variables, kind), both, np.repeat([0.0, 1.0], len(x)))
    model = ForestLearner(n_estimators=n_trees)(contrast, progress)
    assert isinstance(model, ForestModel)
    return model


def proximity(
    data: Table, model: Model | None = None, n_trees: int = 500, use_target: bool = True, progress: Progress = silent
) -> Proximity:
    """Without a model, a forest is grown: on the target if there is one, and otherwise unsupervised."""
    if len(data) < 2:
        raise InputError("Proximity needs at least two rows.")
    if model is not None:
        if not isinstance(model, ForestModel):
            raise InputError("Proximity needs this add-on's Random Forest. Without a model it grows its own.")
        origin = "the connected forest"
    elif use_target and not np.isnan(dense(data.Y)).all():
        model = ForestLearner(n_estimators=n_trees)(data, part(progress, 0, 0.8))
        origin = f"a forest grown to predict {listed(target.name for target in data.domain.class_vars)}"
    else:
        model, origin = unsupervised_forest(data, n_trees, part(progress, 0, 0.8)), "an unsupervised forest"
    reading = model.read(data)
    neighbours = Neighbours.of(model.packed, model.preprocess(reading.x), model.n_jobs, part(progress, 0.8, 1))
    description = f"{len(data):,} rows in {origin}, of {len(model.packed):,} trees."
    return Proximity(data, neighbours, len(model.packed), description, [model.describe_unseen(model.unseen(reading))])


def matrix_limit() -> int:
    """The most rows of a distance matrix. The widgets that receive one make copies of it."""
    return min(MAX_MATRIX_ROWS, int((free_memory() / 3 / 8) ** 0.5))


def distances(found: Proximity, items: Table | None = None, progress: Progress = silent) -> DistMatrix:
    """One minus the proximity. `items` are the same rows with further columns."""
    n_rows, limit = len(found.table), matrix_limit()
    if n_rows > limit:
        raise InputError(
            f"Distances between {n_rows:,} rows would take {8 * n_rows**2 / 1e9:,.1f} GB. The limit "
            f"{'with the free memory ' * (limit < MAX_MATRIX_ROWS)}is {limit:,} rows: use Data Sampler."
        )
    return DistMatrix(found.neighbours.distances(progress), found.table if items is None else items, axis=1)


def outlier_scores(found: Proximity, progress: Progress = silent) -> Array:
    """Breiman's score: the inverse of a row's summed squared proximities to its class, in robust
    standard deviations from the class's median. A row with no class is compared with all rows."""
    labels, scores, done = found.labels, np.zeros(len(found.table)), 0
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        peers = rows if label >= 0 else np.arange(len(labels))
        report = part(progress, done / len(labels), (done + len(rows)) / len(labels))
        raw = 1 / _squared_sums(found.neighbours, rows, peers, report)
        deviations = raw - np.median(raw)
        spread = 1.4826 * np.median(np.abs(deviations)) or 1.2533 * np.abs(deviations).mean()
        scores[rows], done = deviations / (spread or 1), done + len(rows)
    return scores


def _squared_sums(neighbours: Neighbours, rows: Array, peers: Array, progress: Progress) -> Array:
    """The work grows with the square of the leaves' sizes. Past a limit, the rows with the most
    neighbours, which are the furthest from being outliers, are compared with a sample of their peers."""
    others, sums = neighbours.take(peers), np.empty(len(rows))
    meetings = neighbours.take(rows).meetings(others)
    order = np.argsort(meetings, kind="stable")
    lonely, crowded = np.split(order, [np.searchsorted(meetings[order].cumsum(), _MOST_MEETINGS)])
    sums[lonely] = neighbours.take(rows[lonely]).squared_sums(others, part(progress, 0, 0.5))
    if len(crowded):
        n_kept = int(np.clip(len(peers) * _MOST_MEETINGS / meetings[crowded].sum(), 2, len(peers)))
        kept = np.random.default_rng(0).choice(peers, n_kept, replace=False)
        found = neighbours.take(rows[crowded]).squared_sums(neighbours.take(kept), part(progress, 0.5, 1))
        is_kept = np.isin(rows[crowded], kept)
        sums[crowded] = 1 + (found - is_kept) * (len(peers) - 1) / (n_kept - is_kept)
    return sums


def from_neighbours(neighbours: Neighbours, variable: Variable, values: Array, progress: Progress = silent) -> Array:
    """For each row, the mean or the commonest value among the other rows in its leaves; NaN if none has one."""
    known = ~np.isnan(values)
    if not variable.is_discrete:
        return neighbours.means(values[:, None], known, progress)[:, 0]
    require_memory(8 * len(values) * len(variable.values), f"counting the categories of '{variable.name}'")
    cells = np.flatnonzero(known), values[known].astype(np.intp)
    marks = sp.csr_matrix((np.ones(known.sum()), cells), shape=(len(values), max(len(variable.values), 1)))
    shares = neighbours.means(marks, known, progress)
    return np.where(np.isnan(shares[:, 0]), np.nan, shares.argmax(axis=1))


def _filled(neighbours: Neighbours, variable: Variable, values: Array, progress: Progress) -> Array:
    missing = np.isnan(values)
    if missing.all() or not missing.any():
        return values
    typical = pd.Series(values).mode()[0] if variable.is_discrete else np.nanmean(values)
    return np.where(
        missing, np.nan_to_num(from_neighbours(neighbours, variable, values, progress), nan=typical), values
    )


def impute_targets(found: Proximity, progress: Progress = silent) -> Array:
    """Rows by targets, with the gaps filled from each row's neighbours."""
    targets = found.table.domain.class_vars
    y = refuse_infinite(target_values(found.table).copy(), targets)
    for place, target in enumerate(targets):
        y[:, place] = _filled(found.neighbours, target, y[:, place], nth_part(progress, place, len(targets)))
    return y


def impute_variables(table: Table, n_trees: int = 100, progress: Progress = silent) -> Array:
    """Rows by variables, with each gap filled from the row's neighbours in a forest that predicts that variable.

    No forest sees the target: its values would seep into the variables and flatter any later validation.
    """
    variables = table.domain.attributes
    require_memory(24 * len(table) * len(variables), f"imputing {len(table):,} rows")
    x = refuse_infinite(dense(table.X), variables)
    filled, shared = x.copy(), None
    incomplete = np.flatnonzero(np.isnan(x).any(axis=0) & ~np.isnan(x).all(axis=0))
    for number, place in enumerate(incomplete):
        report, variable = nth_part(progress, number, len(incomplete)), variables[place]
        has_many_levels = variable.is_discrete and len(variable.values) > MANY_LEVELS
        if np.nanmin(x[:, place]) == np.nanmax(x[:, place]):
            filled[:, place] = np.nanmin(x[:, place])
            continue
        neighbours = None
        if len(incomplete) <= _MOST_OWN_FORESTS and not has_many_levels:
            neighbours = _neighbours_for(variables, x, int(place), n_trees, part(report, 0, 0.8))
        if neighbours is None:
            neighbours = shared = shared or proximity(table, None, n_trees, False, part(report, 0, 0.8)).neighbours
        filled[:, place] = _filled(neighbours, variable, x[:, place], part(report, 0.8, 1))
    return filled


def _neighbours_for(
    variables: tuple[Variable, ...], x: Array, place: int, n_trees: int, progress: Progress
) -> Neighbours | None:
    domain = Domain(variables[:place] + variables[place + 1 :], variables[place])
    table = Table.from_numpy(domain, np.delete(x, place, axis=1), x[:, place])
    try:
        model = ForestLearner(n_estimators=n_trees, preprocessors=[])(table, progress)
    except InputError:  # no other variable is of use where this one is known
        return None
    return Neighbours.of(model.packed, model.read(table).x)


def annotated(
    found: Proximity, fill_variables: bool = False, fill_targets: bool = False, progress: Progress = silent
) -> tuple[Table, Array, Array | None]:
    """The rows with what was found as metas, their outlier scores, and their neighbours' classes."""
    table, share = found.table, 0.2 if fill_variables else 0.9
    scores, suggested = outlier_scores(found, part(progress, 0, 0.7 * share)), None
    columns: list[tuple[Variable, Array]] = [(ContinuousVariable(SCORE, number_of_decimals=2), scores)]
    if table.domain.has_discrete_class:
        target = table.domain.class_var
        suggested = from_neighbours(
            found.neighbours, target, dense(table.Y).ravel(), part(progress, 0.7 * share, share)
        )
        columns.append((DiscreteVariable(SUGGESTION, target.values), suggested))
    if fill_variables or fill_targets:
        x = impute_variables(table, min(found.n_trees, 100), part(progress, share, 0.9)) if fill_variables else table.X
        y = impute_targets(found, part(progress, 0.9, 1)) if fill_targets else table.Y
        filled = Table.from_numpy(table.domain, x, y, table.metas, table.W, dict(table.attributes), table.ids)
        columns.append((ContinuousVariable(N_IMPUTED, number_of_decimals=0), _gaps(table) - _gaps(filled)))
        filled.name, table = table.name, filled
    return with_metas(table, columns), scores, suggested


def _gaps(table: Table) -> Array:
    x = table.X
    in_x = dense((x != x).sum(axis=1)).ravel() if sp.issparse(x) else np.isnan(x).sum(axis=1)
    return in_x + np.isnan(target_values(table)).sum(axis=1)
