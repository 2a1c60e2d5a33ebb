"""A handle to a table that stays on the cluster."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from Orange.data import ContinuousVariable, DiscreteVariable, Domain, StringVariable, Table, Variable

from ..analysis.frames import as_text
from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.work import Progress, part, silent
from ..geo.features import POLYGON_COLUMN
from ..geo.fields import is_bookkeeping
from ..learners.files import PathLike
from ..learners.labels import MOST_CATEGORIES, in_order, is_free_text
from ..learners.reading import time_column
from ..learners.remarks import Remarks, remarks_on
from .connection import Connection
from .csv_files import Batch
from .sessions import connected
from .sources import LABEL, OTHER, TIME, Source, open_source
from .survey import Survey, survey_part

_SAMPLE_CELLS = 5_000_000


@dataclass(frozen=True, eq=False)
class SparkTable:
    """It holds no rows and no session, so it stays valid when Spark is stopped and started."""

    source: Source
    domain: Domain  # text with too many values to be categories is among the metas
    survey: Survey

    def __repr__(self) -> str:
        return f"SparkTable({self.source.shown_path!r}, {self.n_rows:,} rows)"

    @property
    def n_rows(self) -> int:
        return sum(each.n_rows for each in self.survey.parts.values())

    @cached_property
    def n_labelled(self) -> int:
        """The rows that have a target. The figures below are about those."""
        return sum(each.classes.total() for each in self.survey.parts.values())

    def level_counts(self, variable: Variable) -> Array:
        return np.array([self.survey.labels[variable.name].counts[label] for label in variable.values], np.int64)

    def n_present(self, variable: Variable) -> int:
        if variable.is_discrete:
            return int(self.level_counts(variable).sum())
        return int(self.survey.numbers[variable.name].totals[0])

    def values(self, variable: Variable) -> Array:
        """The distinct values, ascending; an even sample of them if they are very many."""
        if variable.is_discrete:
            return np.flatnonzero(self.level_counts(variable)).astype(np.float64)
        return self.survey.numbers[variable.name].values

    def commonest_share(self, variable: Variable) -> float:
        if variable.is_discrete:
            most = self.level_counts(variable).max(initial=0)
        else:
            most = max(self.survey.numbers[variable.name].frequent.values(), default=0)
        return most / max(self.n_present(variable), 1)

    def describe(self, variable: Variable) -> str:
        """Its range or its categories, in a few words."""
        if variable.is_string:
            return "text, not used"
        if not (n_present := self.n_present(variable)):
            return "empty"
        if variable.is_discrete:
            told = ", ".join(variable.values)
            told = told if len(told) <= 20 else f"{len(variable.values):,} categories"
        else:
            numbers = self.survey.numbers[variable.name]
            told = " to ".join(
                map(variable.str_val if variable.is_time else as_text, (numbers.lowest, numbers.highest))
            )
        return told + (f"; {self.n_labelled - n_present:,} missing" if n_present < self.n_labelled else "")

    def remarks(self) -> Remarks:
        labels = {self.domain[name]: list(found.counts) for name, found in self.survey.labels.items()}
        shares = {variable: self.commonest_share(variable) for variable in self.domain.attributes}
        found = remarks_on(labels, shares, self.n_rows - self.n_labelled)
        if POLYGON_COLUMN in self.source.kinds:
            found.warnings.append(
                f"Spark cannot keep the rows of one '{POLYGON_COLUMN}' together, so held-out figures will be too good."
            )
        return found

    def sample(self, size: int = 1000, progress: Progress = silent) -> Table:
        """Random rows from the whole table, the same each time."""
        variables, texts = self.domain.variables, [meta.name for meta in self.domain.metas]
        names, reader = [variable.name for variable in variables], self.source.reader
        size = min(size, self.n_rows, _SAMPLE_CELLS // len(names + texts))
        wanted = np.sort(np.random.default_rng(0).choice(self.n_rows, size, replace=False))
        numbers = sorted(self.survey.parts)
        starts = dict(zip(numbers, np.cumsum([0, *(self.survey.parts[n].n_rows for n in numbers)]), strict=False))

        def pick(number: int, batches: Iterator[Batch]) -> Iterator[tuple[Array, Array]]:
            start = starts.get(number, 0)
            for batch in reader.rows(batches):
                rows = wanted[(wanted >= start) & (wanted < start + batch.num_rows)] - start
                start += batch.num_rows
                if len(rows):
                    some, metas = batch.take(rows), np.empty((len(rows), len(texts)), object)
                    for place, name in enumerate(texts):
                        codes, labels = reader.labels(some, name)
                        metas[:, place] = np.array(labels, object)[codes]
                    yield reader.values(some, variables, names)[0], metas

        with connected(self.source.connection, progress) as cluster:
            found = cluster.run(lambda: self.source.map_parts(cluster, names + texts, pick).collect(), progress)
        if not found:
            raise changed(self.source.shown_path)
        x, metas = (np.concatenate(each) for each in zip(*found, strict=True))
        sample = Table.from_numpy(self.domain, *np.split(x, [len(self.domain.attributes)], axis=1), metas)
        sample.name = self.source.shown_path.rstrip("/").rpartition("/")[2]
        return sample


def changed(path: str) -> InputError:
    return InputError(f"{path} has changed since it was opened. Load it again.")


def default_predictors(source: Source, target: str | None) -> list[str]:
    return [
        name for name, kind in source.kinds.items() if name != target and kind != OTHER and not is_bookkeeping(name)
    ]


def open_table(
    data: PathLike | Source,
    target: str | None = None,
    connection: Connection | None = None,
    *,
    columns: Sequence[str] | None = None,
    ignore: Collection[str] = (),
    categorical: Collection[str] = (),
    progress: Progress = silent,
) -> SparkTable:
    """Read Parquet or CSV once, on the cluster, to check it and to learn its categories and ranges.

    The predictors are `columns`, or else all but ids and coordinates; in either case without `ignore`.
    `categorical` names columns whose numbers are labels.
    """
    source = data if isinstance(data, Source) else open_source(data, connection, None, part(progress, 0, 0.05))
    targets, categorical = source.find([] if target is None else [target]), source.find(list(categorical))
    target, unwanted = next(iter(targets), None), {*targets, *source.find(list(ignore))}
    wanted = default_predictors(source, target) if columns is None else source.find(columns)
    inputs = [name for name in source.kinds if name in wanted and name not in unwanted]
    if not inputs:
        raise InputError("There are no columns to learn from. Choose at least one predictor.")
    source = source.settled(inputs + targets, categorical)
    reader = source.reader

    def work(number: int, batches: Iterator[Batch]) -> Iterator[Survey]:
        yield survey_part(reader, inputs + targets, target, number, batches)

    with connected(source.connection, part(progress, 0.05, 0.05)) as cluster:
        survey = cluster.run(
            lambda: source.map_parts(cluster, inputs + targets, work).treeReduce(Survey.merged),
            part(progress, 0.05, 1),
        )
    survey.unify_spellings(target)
    n_rows = sum(each.n_rows for each in survey.parts.values())
    if not n_rows:
        raise InputError(f"{source.shown_path} has no rows.")
    variables = [_variable(name, source, survey, n_rows, name in {*categorical, *targets}) for name in inputs + targets]
    attributes = variables[: len(inputs)]
    domain = Domain(
        [v for v in attributes if not v.is_string], variables[len(inputs) :], [v for v in attributes if v.is_string]
    )
    return SparkTable(source, domain, survey)


def _variable(name: str, source: Source, survey: Survey, n_rows: int, must_be_used: bool) -> Variable:
    if source.kinds[name] == TIME:
        return time_column(name, survey.numbers[name].values)[0]
    if source.kinds[name] != LABEL:
        return ContinuousVariable(name)
    counts: Counter[str] = survey.labels[name].counts
    if not must_be_used and is_free_text(len(counts), n_rows):
        return StringVariable(name)
    if len(counts) > MOST_CATEGORIES:
        raise InputError(f"'{name}' has over {MOST_CATEGORIES:,} different values: too many to be categories.")
    return DiscreteVariable(name, in_order(counts))
