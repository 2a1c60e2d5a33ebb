"""Orange models on packed trees."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from Orange.base import RandomForestModel
from Orange.data import Domain, Table, Variable

from ..engine.boosting import staged_losses
from ..engine.coding import Array, Matrix, dense
from ..engine.errors import InputError
from ..engine.out_of_bag import OutOfBag, out_of_bag
from ..engine.parameters import balances_classes
from ..engine.permutation import losses_out_of_bag
from ..engine.prediction import predict
from ..engine.quantiles import QuantileForest, conformal_quantiles, fit_quantiles
from ..engine.training import Fit, Training
from ..engine.trees import MORE
from ..engine.work import Progress, nth_part, part, silent
from . import document, model_file
from .figures import COVERAGE_LEVELS, OF_OUT_OF_BAG, OF_QUANTILES, OF_ROWS, Figures, describe_out_of_bag, mean_and_error
from .files import PathLike
from .matching import MismatchError, Reading, lineage, preprocess, read_variables, refuse_infinite, same_coding
from .no_rows import NoRows
from .presence import best_threshold, presence_class
from .single_tree import SingleTree
from .targets import by_target, class_counts, decisions


class UnseenCategoryWarning(UserWarning):
    """Some rows have categories that the training data did not have."""


@dataclass(frozen=True)
class Source:
    """What a fresh model was trained on. It is never saved."""

    table: Table  # the user's rows, in the order of `training`
    training: Training
    fit: Fit
    learner: Any


#: How a fresh model computes its figures, by the names of those that come about together.
Derivations = dict[tuple[str, ...], Callable[[Source, Progress], Figures]]


class EnsembleModel(RandomForestModel):
    """What forests and boosted models share. The trees test `domain.attributes`; `variables` are
    the user's, and differ from those only where a preprocessor was connected."""

    kind: ClassVar[str]
    #: Pickling first computes the stored figures, and cannot be handed a progress callback. The widgets set this.
    pickling_progress: ClassVar[Callable[[], AbstractContextManager[Progress]]] = lambda: nullcontext(silent)

    def __init__(self, contents: document.Contents, source: Source | None = None) -> None:
        super().__init__(contents.domain, Domain(contents.variables, contents.domain.class_vars))
        self.name, self.notes = contents.name, contents.notes
        self.variables, self.packed = contents.variables, contents.trees
        self.params, self.preprocessing = contents.params, contents.preprocessing
        self.figures = dict(contents.figures)
        self.supports_multiclass = len(self.domain.class_vars) > 1
        self.source = source
        self.original_data = None if source is None else source.table
        self.instances = self._no_rows() if source is None else source.table
        self.n_jobs = -1 if source is None else contents.params["n_jobs"]

    def _no_rows(self) -> NoRows:
        def of_target() -> dict[str, float]:
            leaves = self.packed.leaves
            values = leaves["value"][leaves["output"] & (MORE - 1) == 0]
            variance = self.figures["target_variance"] if self.packed.averaged else values.var()
            return {"min": values.min(), "max": values.max(), "std": np.sqrt(variance)}

        return NoRows.summed_up(self.original_domain, of_target)

    @property
    def target(self) -> Variable:
        if self.supports_multiclass:
            raise InputError("This needs a model with one target, but the model has several.")
        return self.domain.class_var

    @property
    def balances_classes(self) -> bool:
        return balances_classes(self.params)

    @property
    def trees(self) -> list[SingleTree]:
        """For Orange's Pythagorean Forest."""
        return [SingleTree(self, number).for_pythagorean_forest() for number in range(len(self.packed))]

    # Reading data

    def read(self, table: Table, chosen: Mapping[str, str] | None = None) -> Reading:
        """The table's values of `variables`. An absent or retyped one is refused by name."""
        return read_variables(self.variables, table, chosen)

    def preprocess(self, x: Matrix) -> Matrix:
        """Values of `variables` as the columns that the trees test."""
        return preprocess(x, self.variables, self.domain)

    def sources_of_columns(self) -> Array | None:
        """Which of `variables` each column comes from; None if some mix several, as in PCA."""
        if self.variables == self.domain.attributes:
            return np.arange(len(self.variables))
        places = {variable: place for place, variable in enumerate(self.variables)}
        found = [next((places[v] for v in lineage(column) if v in places), -1) for column in self.domain.attributes]
        return None if -1 in found else np.array(found)

    def unseen(self, reading: Reading) -> dict[int, Array]:
        """By variable, the rows whose category no training row had."""
        found, start = {}, 0
        for place, variable in enumerate(self.variables):
            if variable.is_discrete:
                seen = self.figure("seen_levels")[start : start + len(variable.values)]
                start += len(variable.values)
                rows = reading.foreign.get(place, np.zeros(reading.x.shape[0], np.bool_))
                if not seen.all():
                    rows = rows | np.isin(dense(reading.x[:, [place]]).ravel(), np.flatnonzero(~seen))
                if rows.any():
                    found[place] = rows
        return found

    def describe_unseen(self, unseen: Mapping[int, Array]) -> str:
        counts = ", ".join(f"{rows.sum():,} in '{self.variables[place].name}'" for place, rows in unseen.items())
        return f"Categories that were not in the training data are treated as missing: {counts}." if counts else ""

    # Predicting

    def outputs(self, x: Matrix, progress: Progress = silent) -> Array:
        """For values of `variables`: class probabilities, or one column of predictions."""
        return predict(self.packed, self.preprocess(x), self.n_jobs, progress)

    def quantiles(self, x: Matrix, levels: Sequence[float], progress: Progress = silent) -> Array:
        """For values of `variables`: rows by levels, the calibrated quantiles of a numeric target."""
        if not self.target.is_continuous:
            raise InputError(f"Intervals need a numeric target, but '{self.target.name}' has classes.")
        return self._quantiles(x, np.array(levels), progress)

    def _quantiles(self, x: Matrix, levels: Array, progress: Progress) -> Array:
        raise NotImplementedError

    def data_to_model_domain(self, data: Table, progress_callback: Any = None) -> Table:
        if self.variables != self.domain.attributes and same_coding(self.domain.attributes, data.domain.attributes):
            refuse_infinite(data.X, self.domain.attributes)
            return data  # already preprocessed
        reading = self.read(data)
        if message := self.describe_unseen(self.unseen(reading)):
            warnings.warn(message, UnseenCategoryWarning, stacklevel=3)
        x = self.preprocess(reading.x)
        if x is data.X and data.domain.class_vars == self.domain.class_vars:
            return data
        targets = Domain([], self.domain.class_vars)
        has_targets = all(target in data.domain for target in targets.class_vars)
        y = data.transform(targets).Y if has_targets else np.full((len(data), len(targets.class_vars)), np.nan)
        return Table.from_numpy(self.domain, x, y, ids=data.ids)

    def predict(self, X: Matrix) -> Array | tuple[Array, Array]:
        if X.ndim != 2 or X.shape[1] != len(self.domain.attributes):
            raise MismatchError(f"The model needs {len(self.domain.attributes)} columns, but got {X.shape[-1]}.")
        targets = self.domain.class_vars
        outputs = predict(self.packed, X, self.n_jobs)
        parts, values = by_target(outputs, targets), decisions(outputs, targets)
        if len(targets) == 1:
            return (values[:, 0], outputs) if targets[0].is_discrete else values[:, 0]
        if not all(target.is_discrete for target in targets):
            return values
        widest = max(class_counts(targets))
        return values, np.stack([np.pad(each, ((0, 0), (0, widest - each.shape[1]))) for each in parts], axis=1)

    def get_backmappers(self, data: Table) -> tuple[Any, list[int]]:
        # Orange cannot map the classes of numeric and categorical targets at once.
        is_mixed = len({target.is_discrete for target in self.domain.class_vars}) > 1
        is_same = same_coding(self.domain.class_vars, data.domain.class_vars)
        return (None, []) if is_mixed or is_same else super().get_backmappers(data)

    # Figures

    def has(self, name: str) -> bool:
        """Whether a figure is stored, or there are rows to compute it from."""
        derivable = self.source is not None and any(name in names for names in self._derivations())
        return derivable or name in self.figures

    def figure(self, name: str, progress: Progress = silent) -> Array:
        """One of `figures.SHAPES`. A fresh model computes it when first asked."""
        if name not in self.figures:
            derive = next((derive for names, derive in self._derivations().items() if name in names), None)
            if self.source is None or derive is None:
                raise InputError(f"This model was stored without its {name.replace('_', ' ')}.")
            self.figures |= derive(self.source, progress)
        return self.figures[name]

    def _derivations(self) -> Derivations:
        return {(name,): partial(self._figure_of_rows, name) for name in OF_ROWS}

    def _figure_of_rows(self, name: str, source: Source, _progress: Progress) -> Figures:
        return {name: OF_ROWS[name](self.read(source.table).x, source.training.y, self.variables)}

    # Saving

    def contents(self, progress: Progress = silent) -> document.Contents:
        """All that is saved: the figures take the place of the training rows."""
        groups = list(self._derivations()) if self.source is not None else []
        for number, names in enumerate(groups):
            progress(number / len(groups))
            with suppress(InputError):  # such as out-of-bag figures, where no row was left out
                self.figure(names[0], nth_part(progress, number, len(groups)))
        return document.Contents(
            self.kind,
            self.name,
            self.notes,
            self.domain,
            self.variables,
            self.params,
            self.preprocessing,
            self.packed,
            dict(self.figures),
        )

    def save(self, path: PathLike, progress: Progress = silent, notes: str | None = None) -> None:
        """Write a `.forest` file or, if the name ends in `.json`, one JSON document."""
        document.describe_variables(self.domain, self.variables)  # refuse before the long part
        contents = self.contents(part(progress, 0, 0.7))
        model_file.write(path, contents if notes is None else replace(contents, notes=notes), part(progress, 0.7, 1))

    def __getstate__(self) -> dict[str, Any]:
        with EnsembleModel.pickling_progress() as progress:
            return document.to_pickle(self.contents(progress))

    def __setstate__(self, state: dict[str, Any]) -> None:
        EnsembleModel.__init__(self, document.from_pickle(state))

    def __copy__(self) -> "EnsembleModel":
        twin = object.__new__(type(self))
        twin.__dict__ = vars(self) | {"figures": dict(self.figures)}
        return twin

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, {len(self.packed)} trees)"


class ForestModel(EnsembleModel):
    kind = "forest"
    _out_of_bag: OutOfBag | None = None

    def out_of_bag(self, progress: Progress = silent) -> OutOfBag:
        """Predictions for the rows of `source.table` by the trees that left them out."""
        if self.source is None:
            raise InputError("A saved model has no training rows. Connect data.")
        if self._out_of_bag is None:
            self._out_of_bag = out_of_bag(self.source.training, self.source.fit, self.n_jobs, progress)
        return self._out_of_bag

    def _quantiles(self, x: Matrix, levels: Array, progress: Progress) -> Array:
        if not self.has(OF_QUANTILES[0]):
            raise InputError("This forest has no intervals: it had too few out-of-bag rows to calibrate them.")
        forest = self._quantile_forest(part(progress, 0, 0.3))
        return forest.quantiles(self.packed, self.preprocess(x), levels, self.n_jobs, part(progress, 0.3, 1))

    def _quantile_forest(self, progress: Progress) -> QuantileForest:
        return QuantileForest(*(self.figure(name, progress) for name in OF_QUANTILES))

    def quantiles_out_of_bag(self, rows: Array, levels: Sequence[float], progress: Progress = silent) -> Array:
        """For rows of `source.table`."""
        assert self.source is not None
        forest = self._quantile_forest(part(progress, 0, 0.5))
        return forest.out_of_bag(
            self.source.training, self.source.fit, rows, np.array(levels), self.n_jobs, part(progress, 0.5, 1)
        )

    def _measure_coverage(self, source: Source, progress: Progress) -> Figures:
        rows = np.random.default_rng(0).permutation(len(source.table))[:5000]
        bounds = self.quantiles_out_of_bag(rows, [*(1 - COVERAGE_LEVELS) / 2, *(1 + COVERAGE_LEVELS) / 2], progress)
        known = ~np.isnan(bounds[:, 0])
        (low, high), y = np.hsplit(bounds[known], 2), source.training.y[rows[known], None]
        return {"oob_coverage": ((low <= y) & (y <= high)).mean(axis=0)}

    def _derivations(self) -> Derivations:
        found = super()._derivations()
        found[OF_OUT_OF_BAG] = lambda source, progress: describe_out_of_bag(self.out_of_bag(progress), source.training)
        found["permutation",] = lambda _, progress: {"permutation": self.shuffle_out_of_bag(None, progress)}
        if presence_class(self) is not None:
            found["presence_threshold",] = self._presence_threshold
        if self.domain.has_continuous_class:
            found["oob_coverage",] = self._measure_coverage
            found[OF_QUANTILES] = self._fit_quantiles
        return found

    def _fit_quantiles(self, source: Source, progress: Progress) -> Figures:
        forest = fit_quantiles(source.training, source.fit, self.n_jobs, progress)
        return dict(zip(OF_QUANTILES, vars(forest).values(), strict=True))

    def _presence_threshold(self, source: Source, progress: Progress) -> Figures:
        found, presence = self.out_of_bag(progress), presence_class(self)
        best = best_threshold(source.training.y[found.covered] == presence, found.predictions[found.covered, presence])
        return {"presence_threshold": np.array(best)}

    def shuffle_out_of_bag(self, group_of: Array | None, progress: Progress = silent) -> Array:
        """By group of `variables`: the mean fall in a tree's out-of-bag accuracy or R², and its error."""
        assert self.source is not None
        training, sources = replace(self.source.training, balanced=self.balances_classes), self.sources_of_columns()
        if sources is None:
            raise InputError(
                "The preprocessor mixes the variables, so they cannot be shuffled out of bag. Connect data."
            )
        group_of = np.arange(len(self.variables)) if group_of is None else group_of
        rises = losses_out_of_bag(training, self.source.fit, group_of[sources], self.n_jobs, progress)
        if not len(rises):
            raise InputError("No rows were left out of the trees, so there are no out-of-bag figures. Connect data.")
        return mean_and_error(rises / training.loss_unit)


class BoostedModel(EnsembleModel):
    kind = "boosted"

    def _quantiles(self, x: Matrix, levels: Array, progress: Progress) -> Array:
        if "residuals" not in self.figures:
            raise InputError(
                "A boosted model needs errors on rows it did not train on to give intervals. "
                "Train it through Validate, or ask for a cross-fit (in Predict, or with train --cross-fit)."
            )
        return self.outputs(x, progress) + conformal_quantiles(self.figures["residuals"], levels)

    def _derivations(self) -> Derivations:
        found = super()._derivations()
        found["training_loss",] = lambda source, progress: {
            "training_loss": staged_losses(self.packed, source.fit.trained_part(source.training), self.n_jobs, progress)
        }
        return found


def from_contents(contents: document.Contents, source: Source | None = None) -> EnsembleModel:
    return (ForestModel if contents.kind == ForestModel.kind else BoostedModel)(contents, source)


def load_model(path: PathLike) -> EnsembleModel:
    """Read a model that `save` wrote."""
    return from_contents(model_file.read(path))
