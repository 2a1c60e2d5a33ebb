"""Orange learners for forests and boosting, each for either kind of target."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from Orange.base import Learner
from Orange.data import Domain, Instance, Table, Variable
from Orange.preprocess.score import LearnerScorer

from ..engine.boosting import boost
from ..engine.categories import MANY_LEVELS
from ..engine.errors import InputError, listed
from ..engine.forest import grow_forest
from ..engine.parameters import BoostedClassSettings, ForestClassSettings, Parameter, Settings, parameters_of
from ..engine.ranking import Ranks, rank
from ..engine.training import Fit, Training
from ..engine.work import Progress, part, per_thread, silent
from . import default_chain
from .document import Contents
from .matching import lineage
from .model import BoostedModel, EnsembleModel, ForestModel, Source
from .tables import as_training, groups_of, rows_with_target, target_problem


@dataclass(frozen=True)
class Prepared:
    """A table after preprocessing. Fits that differ only in their parameters can share it."""

    table: Table  # the user's rows that are trained on
    variables: tuple[Variable, ...]
    domain: Domain  # after any connected preprocessors
    training: Training
    expansion: default_chain.Expansion | None
    n_jobs: int | None
    #: XGBoost's binned rows. Each thread has its own, since boosters cannot share them at once.
    matrices: Callable[[], dict[Any, Any]] = field(default_factory=lambda: per_thread(dict))

    @property
    def columns(self) -> Training:
        """What the engine is given."""
        return self.training if self.expansion is None else self.expansion.training

    @property
    def n_columns(self) -> int:
        return len(self.columns.categorical)

    @property
    def natively_split(self) -> list[str]:
        """The categorical variables that are not one-hot encoded."""
        places = np.flatnonzero(self.columns.categorical)
        places = places if self.expansion is None else self.expansion.sources[places]
        return [self.domain.attributes[place].name for place in places]

    @cached_property
    def ranks(self) -> Ranks:
        return rank(self.columns.x, self.columns.categorical, self.n_jobs)


@dataclass(eq=False, repr=False, kw_only=True)
class EnsembleLearner(Settings, Learner, LearnerScorer):
    #: None is the default chain. Anything else replaces it, and an empty list removes it.
    preprocessors: Any = None

    __returns__: ClassVar[type[EnsembleModel]] = EnsembleModel
    supports_weights = True
    supports_sparse_data = True
    feature_type = class_type = Variable
    imputes: ClassVar[bool]
    default_name: ClassVar[str]

    def __post_init__(self) -> None:
        self.use_default_preprocessors = self.preprocessors is None
        given = () if self.preprocessors is None else self.preprocessors
        self.preprocessors = tuple(given) if isinstance(given, Iterable) else (given,)
        self.name = self.default_name

    @classmethod
    def declared(cls) -> dict[str, Parameter]:
        return parameters_of(cls)

    @property
    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.declared()}

    @property
    def params(self) -> dict[str, Any]:
        is_default = self.use_default_preprocessors and not self.preprocessors
        return self.settings | {"preprocessors": None if is_default else self.preprocessors}

    def but(self, **changes: Any) -> "EnsembleLearner":
        """A copy with some parameters changed."""
        twin = type(self)(**self.params | changes)
        twin.name, twin.use_default_preprocessors = self.name, self.use_default_preprocessors
        return twin

    @property
    def fitted_parameters(self) -> list[Learner.FittedParameter]:
        return [
            self.FittedParameter(name, parameter.label, int, parameter.bounds[0], None)
            for name, parameter in self.declared().items()
            if parameter.search and parameter.bounds and parameter.is_whole
        ]

    def describe_preprocessing(self) -> list[str]:
        connected = [step for each in self.preprocessors for step in getattr(each, "preprocessors", [each])]
        names = [type(step).__name__ for step in connected]
        return names + default_chain.describe(self.imputes) if self.use_default_preprocessors else names

    def count_columns(self, domain: Domain) -> int:
        """About how many columns the engine gets, without preprocessing any data."""
        levels = [len(v.values) if v.is_discrete and self.use_default_preprocessors else 1 for v in domain.attributes]
        return max(1, sum(count if count <= MANY_LEVELS else 1 for count in levels))

    def incompatibility_reason(self, domain: Domain) -> str | None:
        if len(domain.class_vars) > 1 and not self.supports_multiclass:
            return "Boosting takes one target, but the data has several. Keep one, or use Random Forest."
        return target_problem(domain)

    def __call__(self, data: Table | Instance, progress_callback: Any = None) -> EnsembleModel:
        self.check_settings()
        table = Table.from_list(data.domain, [data]) if isinstance(data, Instance) else data
        progress: Progress = progress_callback or silent
        progress(0)
        model = self.fit_prepared(self.prepare(table), part(progress, 0.02, 1))
        model.original_domain, model.original_data, model.instances = table.domain, table, table
        progress(1)
        return model

    def fit_storage(self, data: Table) -> EnsembleModel:
        return self(data)

    def prepare(self, table: Table) -> Prepared:
        if reason := self.incompatibility_reason(table.domain):
            raise InputError(reason)
        table = processed = rows_with_target(table)
        for preprocessor in self.preprocessors:
            processed = preprocessor(processed)
        if self.preprocessors:
            processed = rows_with_target(processed)
            table = _same_rows(table, processed)
        training, columns = as_training(processed, groups_of(table))
        if isinstance(by_label := getattr(self, "class_weight", None), dict) and training.n_classes:
            labels = processed.domain.class_var.values
            if unknown := by_label.keys() - set(labels):
                raise InputError(f"class_weight names {listed(unknown)}, but the classes are {listed(labels)}.")
            training = training.weighted_by_class([by_label.get(label, 1.0) for label in labels])
        expansion = default_chain.expand(training, self.imputes) if self.use_default_preprocessors else None
        domain = Domain(columns, processed.domain.class_vars)
        return Prepared(table, _inputs(columns, table.domain), domain, training, expansion, self.n_jobs)

    def fit_prepared(self, prepared: Prepared, progress: Progress = silent) -> EnsembleModel:
        self.check_settings()
        fit = self._fit(prepared, progress)
        if prepared.expansion is not None:
            fit = prepared.expansion.fold(fit)
        contents = Contents(
            kind=self.__returns__.kind,
            name=self.name,
            notes="",
            domain=prepared.domain,
            variables=prepared.variables,
            params=self.settings,
            preprocessing=self.describe_preprocessing(),
            trees=fit.trees,
            figures=fit.importances | fit.history,
        )
        return self.__returns__(contents, Source(prepared.table, prepared.training, fit, self.but()))

    def _fit(self, prepared: Prepared, progress: Progress) -> Fit:
        raise NotImplementedError

    def score(self, data: Table) -> tuple[Any, tuple[Variable, ...]]:
        """For Rank: each variable's share of the impurity decrease or gain, its columns summed."""
        model = self(data)
        assert model.source is not None
        gains, sources = next(iter(model.source.fit.importances.values())), model.sources_of_columns()
        if sources is None:
            raise InputError("The preprocessor mixes the variables, so they cannot be scored one by one.")
        return np.bincount(sources, gains, len(model.variables)) / (gains.sum() or 1), model.variables

    def __repr__(self) -> str:
        defaults = type(self)().params
        changed = [f"{name}={value!r}" for name, value in self.params.items() if value != defaults[name]]
        return f"{type(self).__name__}({', '.join(changed)})"


@dataclass(eq=False, repr=False, kw_only=True)
class ForestLearner(ForestClassSettings, EnsembleLearner):
    """A random forest. Parameters that concern classes are ignored for a numeric target."""

    __returns__: ClassVar[type[EnsembleModel]] = ForestModel
    supports_multiclass = True  # Orange's word for several targets
    imputes = True
    default_name = "Random Forest"

    def _fit(self, prepared: Prepared, progress: Progress) -> Fit:
        return grow_forest(prepared.columns, self, progress, prepared.ranks)


@dataclass(eq=False, repr=False, kw_only=True)
class BoostedLearner(BoostedClassSettings, EnsembleLearner):
    """Gradient boosted trees. Parameters that concern classes are ignored for a numeric target."""

    __returns__: ClassVar[type[EnsembleModel]] = BoostedModel
    imputes = False
    default_name = "Boosted Trees"

    def _fit(self, prepared: Prepared, progress: Progress) -> Fit:
        if self.max_bin == 0 and prepared.natively_split:
            raise InputError(
                f"Exact search (0 bins) cannot split categories natively, as {listed(prepared.natively_split)} "
                "would need. Choose a number of bins."
            )
        return boost(prepared.columns, self, progress, prepared.matrices())


def _same_rows(table: Table, processed: Table) -> Table:
    """The user's rows behind those of a preprocessed table."""
    if len(processed) == len(table):
        return table
    ids, first = np.unique(table.ids, return_index=True)
    places = pd.Index(ids).get_indexer(processed.ids)
    if (places < 0).any():
        raise InputError("The preprocessor adds rows of its own. Apply it to the data instead of the learner.")
    return table[first[places]]


def _inputs(columns: tuple[Variable, ...], domain: Domain) -> tuple[Variable, ...]:
    """The user's variables that the columns come from: all of them, if that cannot be traced."""
    given = set(domain.attributes)
    needed = {next((each for each in lineage(column) if each in given), None) for column in columns}
    return tuple(variable for variable in domain.attributes if variable in needed or None in needed)
