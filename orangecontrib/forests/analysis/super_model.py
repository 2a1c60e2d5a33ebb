"""A super model: any Orange learners, combined by what they predict for rows they did not train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from Orange.base import Learner, Model
from Orange.data import ContinuousVariable, Domain, Table
from Orange.data.util import get_unique_names, get_unique_names_duplicates
from scipy.optimize import nnls

from ..engine.coding import Array, Matrix, dense
from ..engine.errors import InputError
from ..engine.work import Cancelled, Progress, nth_part, part, silent, stages
from ..learners.matching import MismatchError, read_variables, refuse_infinite
from ..learners.tables import rows_with_target
from ..learners.targets import decided
from .cross_fitting import out_of_fold, outputs_for, train
from .regions import Cut, best_members, find_regions, region_numbers
from .splits import FOLDS, Scheme, split

MEAN, WEIGHTS, REGIONS = "mean", "weights", "regions"
METHODS = {MEAN: "Mean", WEIGHTS: "Cross-validated weights", REGIONS: "Best member in each region"}
DEFAULT_NAME = "Super Model"


@dataclass(frozen=True)
class Blend:
    cuts: list[Cut]
    weights: Array  # regions by members

    def __call__(self, x: Matrix, outputs: Array) -> Array:
        """`outputs` are members by rows by outputs."""
        return np.einsum("rm,mro->ro", self.weights[region_numbers(self.cuts, x)], outputs)


def disagreement(outputs: Array) -> Array:
    """For each row, the standard deviation of the members' predictions. With classes it is that of the
    probabilities, scaled so that for two classes it is the same as for either one."""
    return np.sqrt(outputs.var(axis=0).sum(axis=1) / min(outputs.shape[2], 2))


class _MembersModel(Model):
    def __init__(self, domain: Domain, members: Sequence[Model], name: str) -> None:
        super().__init__(domain)
        self.members, self.name, self.original_data = list(members), name, None

    def member_outputs(self, x: Matrix) -> Array:
        """Members by rows by outputs, for values of `domain.attributes`."""
        if x.ndim != 2 or x.shape[1] != len(self.domain.attributes):
            raise MismatchError(f"The model needs {len(self.domain.attributes)} columns, but got {x.shape[-1]}.")
        table = Table.from_numpy(self._members_domain(), x, np.full(x.shape[0], np.nan))
        return np.stack([outputs_for(member, table) for member in self.members])

    def _members_domain(self) -> Domain:
        return self.domain

    def data_to_model_domain(self, data: Table, progress_callback: Any = None) -> Table:
        x = read_variables(self.domain.attributes, data).x
        return Table.from_numpy(self.domain, x, np.full(len(data), np.nan), ids=data.ids)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, {len(self.members)} members)"


class SuperModel(_MembersModel):
    def __init__(self, domain: Domain, members: Sequence[Model], blend: Blend, name: str) -> None:
        super().__init__(domain, members, name)
        self.blend = blend

    def predict(self, X: Matrix) -> Array | tuple[Array, Array]:
        outputs = self.blend(X, self.member_outputs(X))
        return (decided(outputs, self.domain.class_var), outputs) if self.domain.has_discrete_class else outputs[:, 0]


class DisagreementModel(_MembersModel):
    """Predicts how far a super model's members disagree, so that whatever predicts rows or maps can show it."""

    def __init__(self, model: SuperModel) -> None:
        target = ContinuousVariable(get_unique_names(model.domain, "Disagreement"))
        super().__init__(Domain(model.domain.attributes, target), model.members, f"{model.name} disagreement")
        self._domain = model.domain

    def _members_domain(self) -> Domain:
        return self._domain

    def get_backmappers(self, data: Table) -> tuple[None, list[int]]:
        return None, []  # whatever target the data has, it is not this one

    def predict(self, X: Matrix) -> Array:
        return disagreement(self.member_outputs(X))


@dataclass(frozen=True)
class Trial:
    """The members, trained on all rows, and their out-of-fold predictions. Any method can combine them."""

    table: Table
    names: list[str]
    members: list[Model]
    folds: list[Array]
    outputs: Array  # members by rows by outputs
    description: str
    warnings: list[str]

    @property
    def y(self) -> Array:
        return dense(self.table.Y).ravel()

    def blend(self, method: str, n_regions: int, rows: Array, progress: Progress = silent) -> Blend:
        """The combination with the least squared error (for classes, Brier score) in these rows."""
        n_members, _, n_outputs = self.outputs.shape
        if method == MEAN:
            return Blend([], np.full((1, n_members), 1 / n_members))
        y = self.y[rows, None]
        errors = self.outputs[:, rows] - (y == np.arange(n_outputs) if self.table.domain.has_discrete_class else y)
        if self.table.has_weights():
            errors *= np.sqrt(self.table.W[rows]).reshape(-1, 1)
        errors /= np.abs(errors).max() or 1
        if method == WEIGHTS:
            return Blend([], _convex_weights(errors.reshape(n_members, -1))[None])
        x, losses = self.table.X[rows], np.square(errors).sum(axis=2).T
        cuts = find_regions(x, self.table.domain.attributes, losses, n_regions, progress)
        return Blend(cuts, np.eye(n_members)[best_members(cuts, x, losses)])

    def model(self, method: str, n_regions: int, name: str, progress: Progress = silent) -> SuperModel:
        domain, blend = self.table.domain, self.blend(method, n_regions, np.arange(len(self.table)), progress)
        model = SuperModel(Domain(domain.attributes, domain.class_vars), self.members, blend, name)
        model.original_data = self.table
        return model

    def held_out(self, method: str, n_regions: int, progress: Progress = silent) -> Array:
        """The ensemble's outputs for each fold, combined by what the other folds say."""
        outputs = np.empty(self.outputs.shape[1:])
        for number, rows in enumerate(self.folds):
            others = np.setdiff1d(np.arange(len(self.table)), rows)
            blend = self.blend(method, n_regions, others, nth_part(progress, number, len(self.folds)))
            outputs[rows] = blend(self.table.X[rows], self.outputs[:, rows])
        return outputs


def _convex_weights(errors: Array) -> Array:
    """Weights of at least zero and summing to one that minimise the squares of the combined errors.

    For such weights w, the multiple s w has the residual s² |errors w|² + (s - 1)², whose least
    over s rises with |errors w|. So scaling the solution of plain non-negative least squares is exact.
    """
    triangle = np.asarray(np.linalg.qr(errors.T, mode="r"))
    system = np.vstack([triangle / (np.linalg.norm(triangle, axis=0).min() or 1), np.ones(len(errors))])
    weights = nnls(system, np.eye(len(system))[-1], maxiter=100 * len(errors))[0]
    return weights / weights.sum()


class SuperLearner(Learner):
    __returns__ = SuperModel
    supports_weights = True

    def __init__(
        self, learners: Sequence[Learner], method: str = WEIGHTS, n_folds: int = 5, n_regions: int = 4, seed: int = 0
    ) -> None:
        super().__init__()
        if method not in METHODS:
            raise InputError(f"Members are combined by {' or '.join(map(repr, METHODS))}, not by {method!r}.")
        self.learners, self.method, self.name = list(learners), method, DEFAULT_NAME
        self.n_folds, self.n_regions, self.seed = n_folds, n_regions, seed

    def incompatibility_reason(self, domain: Domain) -> str | None:
        if len(domain.class_vars) != 1:
            return "A super model needs exactly one target variable. Choose it with Select Columns."
        return None if self.learners else "Connect the learners to combine."

    def __call__(self, data: Table, progress_callback: Any = None) -> SuperModel:
        progress: Progress = progress_callback or silent
        trial = self.trial(data, part(progress, 0, 0.95), validate=self.method != MEAN)
        return trial.model(self.method, self.n_regions, self.name, part(progress, 0.95, 1))

    def fit_storage(self, data: Table) -> SuperModel:
        return self(data)

    def trial(self, data: Table, progress: Progress = silent, validate: bool = True) -> Trial:
        if reason := self.incompatibility_reason(data.domain):
            raise InputError(reason)
        table = rows_with_target(data)
        refuse_infinite(table.X, table.domain.attributes)
        splits = split(table, Scheme(FOLDS, n_folds=self.n_folds, seed=self.seed)) if validate else None
        folds = [] if splits is None else splits.tests
        names = get_unique_names_duplicates([learner.name for learner in self.learners])
        outputs, members = [], []
        for number, (name, learner) in enumerate(zip(names, self.learners, strict=True)):
            on_folds, on_all = stages(nth_part(progress, number, len(names)), [len(folds), 1])
            try:
                outputs.append(out_of_fold(learner, table, folds, on_folds))
                if folds and not np.isfinite(outputs[-1]).all():
                    raise InputError("it has no prediction for some rows.")
                members.append(train(learner, table, on_all))
            except (Cancelled, MemoryError):
                raise
            except Exception as error:  # a learner of any origin may raise anything
                raise InputError(f"The member '{name}' failed: {error or type(error).__name__}") from error
        description, warnings = ("", []) if splits is None else (splits.description, splits.warnings)
        return Trial(table, names, members, folds, np.stack(outputs), description, warnings)
