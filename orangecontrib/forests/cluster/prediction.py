"""Predicting on executors, from files to Parquet files."""

import copy
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from Orange.data import DiscreteVariable, Domain, Table, Variable
from Orange.data.pandas_compat import table_from_frame

from ..analysis.predictions import predict_table
from ..analysis.thresholds import cutoff_for_rows
from ..engine.coding import Array
from ..engine.errors import InputError, listed
from ..engine.work import Progress, part, silent
from ..geo.stack import unique_names
from ..learners import EnsembleModel
from ..learners.figures import OF_ROWS
from ..learners.files import PathLike
from ..learners.matching import MismatchError, lineage
from .connection import Connection, without_password
from .csv_files import Batch
from .jobs import Cluster, Frame
from .sessions import connected
from .sources import LABEL, NUMBER, TIME, Reader, Source, file_system, full_path, literal, open_source
from .table import SparkTable

#: An empty file, which Parquet readers skip. Only a folder that has it is ever replaced.
MARKER = "_FOREST_PREDICTIONS"

_NEW_LABEL = "\0"
_TYPES = {NUMBER: "double", TIME: "timestamp", LABEL: "string"}
_SHOWN_ROWS = 1000


@dataclass(frozen=True)
class Written:
    path: str
    n_rows: int
    first_rows: Table
    warnings: list[str]
    notes: list[str]


@dataclass(frozen=True)
class _Predictor:
    model: EnsembleModel
    reader: Reader
    inputs: dict[Variable, str]  # the column for each
    probabilities: bool
    interval: float | None
    threshold: float | None

    def table_of(self, x: Array, foreign: Mapping[int, Array]) -> Table:
        """New labels become one further category, which the model then counts as it would anywhere."""
        variables = list(self.inputs)
        for place, rows in foreign.items():
            if rows.any():
                x[rows, place] = len(variables[place].values)
                variables[place] = DiscreteVariable(variables[place].name, (*variables[place].values, _NEW_LABEL))
        return Table.from_numpy(Domain(variables), x)

    def added(self, table: Table) -> list[tuple[Variable, Array]]:
        found = predict_table(self.model, table, None, self.probabilities, self.interval, threshold=self.threshold)
        return [(variable, found.table.get_column(variable).astype(np.float64)) for variable in found.added]

    def __call__(self, batch: Batch) -> tuple[list[Any], Array]:
        """The columns to write; and the numbers of rows, of those that extrapolate, and of new labels by variable."""
        table = self.table_of(*self.reader.values(batch, list(self.inputs), list(self.inputs.values())))
        added, counts = self.added(table), np.zeros(2 + len(self.model.variables), np.int64)
        counts[:2] = len(table), np.count_nonzero(added[-1][1])
        for place, rows in self.model.unseen(self.model.read(table)).items():
            counts[2 + place] = rows.sum()
        return [*self._kept(batch), *(_as_arrow(_kind(v), values, v) for v, values in added)], counts

    def _kept(self, batch: Batch) -> list[Any]:
        """Parquet columns as they are. From CSV, the model's inputs as it read them and the rest as text."""
        if self.reader.dialect is None:
            return batch.columns
        used = {name for name in self.inputs.values() if self.reader.kinds[name] != LABEL}
        return [
            _as_arrow(kind, self.reader.numbers(batch, name)) if name in used else self.reader.cells(batch, name)
            for name, kind in self.reader.kinds.items()
        ]


def predict_to_parquet(
    model: EnsembleModel,
    data: PathLike | Source | SparkTable,
    path: PathLike,
    connection: Connection | None = None,
    *,
    chosen: Mapping[str, str] | None = None,
    probabilities: bool = False,
    interval: float | None = None,
    threshold: float | None = None,
    progress: Progress = silent,
) -> Written:
    """Write every row and column of the data, and the columns that Predict adds, to a folder of Parquet files.

    `chosen` names the data's column for some of the model's variables.
    """
    if not isinstance(model, EnsembleModel):
        raise InputError("Only models from this add-on's Random Forest and Boosted Trees can predict on Spark.")
    source = data.source if isinstance(data, SparkTable) else data
    source = source if isinstance(source, Source) else open_source(source, connection, None, part(progress, 0, 0))
    source, inputs = _matched(model, source, chosen or {})
    # The threshold for presence may need the training rows, which the executors do not get.
    cutoff, notes, warnings = cutoff_for_rows(model, threshold, part(progress, 0, 0))
    predictor = _Predictor(model, source.reader, inputs, probabilities, interval, cutoff.least if cutoff else None)
    # One row shows which columns there will be, and whatever would be refused on every worker.
    added = [variable for variable, _ in predictor.added(predictor.table_of(np.zeros((1, len(inputs))), {}))]
    path = full_path(path)
    with connected(source.connection, part(progress, 0, 0)) as cluster:
        shared, totals = (
            cluster.share(replace(predictor, model=portable(model))),
            cluster.context.accumulator(np.zeros(2 + len(model.variables), np.int64), _Sums()),
        )

        def work(batches: Iterator[Batch]) -> Iterator[Batch]:
            import pyarrow as pa

            shared.value.model.n_jobs = 1  # a model that is unpickled takes every core
            for batch in shared.value.reader.rows(batches):
                columns, counts = shared.value(batch)
                totals.add(counts)
                yield pa.record_batch(columns, names=[f"c{number}" for number in range(len(columns))])

        def predictions() -> Frame:
            frame = source.frame(cluster)
            if source.dialect is None:
                types = [field.dataType for field in frame.schema.fields]
            else:
                types = [_TYPES[kind if name in inputs.values() else LABEL] for name, kind in source.kinds.items()]
            names = unique_names([*source.kinds, *(variable.name for variable in added)])
            return frame.mapInArrow(work, _schema(types + [_TYPES[_kind(v)] for v in added])).toDF(*names)

        _write(cluster, cluster.run(predictions, part(progress, 0, 0)), path, source, part(progress, 0, 0.98))
        first_rows = cluster.run(lambda: _first_rows(cluster, path), part(progress, 0.98, 1))
    n_rows, n_outside, *n_new = totals.value
    unseen = model.describe_unseen({place: np.array(count) for place, count in enumerate(n_new) if count})
    outside = f"Rows outside the training range, or with a new category: {n_outside:,} of {n_rows:,}."
    return Written(
        without_password(path), int(n_rows), first_rows, warnings + [unseen] * bool(unseen), [*notes, outside]
    )


def portable(model: EnsembleModel) -> EnsembleModel:
    """A copy to send to executors. Pickling a fresh model would first compute all its out-of-bag figures."""
    for name in filter(model.has, OF_ROWS):
        model.figure(name)
    light = copy.copy(model)
    light.source = None
    return light


def _kind(variable: Variable) -> str:
    return LABEL if variable.is_discrete else TIME if variable.is_time else NUMBER


def _matched(model: EnsembleModel, source: Source, chosen: Mapping[str, str]) -> tuple[Source, dict[Variable, str]]:
    variables = list(dict.fromkeys(lineage(variable)[-1] for variable in model.variables))
    if unknown := chosen.keys() - {variable.name for variable in variables}:
        raise InputError(f"The model has no variable {listed(sorted(unknown))}.")
    inputs = dict(zip(variables, source.find([chosen.get(v.name, v.name) for v in variables]), strict=True))
    labels, numbers = ([name for v, name in inputs.items() if _kind(v) == kind] for kind in (LABEL, NUMBER))
    source = source.settled(list(inputs.values()), labels, numbers)
    for variable, name in inputs.items():
        if source.kinds[name] != _kind(variable):
            raise MismatchError(
                f"'{variable.name}' is {_kind(variable)} in the model, but {source.kinds[name]} in {source.shown_path}."
            )
    return source, inputs


def _as_arrow(kind: str, values: Array, variable: Variable | None = None) -> Any:
    import pyarrow as pa

    missing = np.isnan(values)
    if kind == NUMBER:
        return pa.array(values, mask=missing)
    whole = np.rint(np.where(missing, 0, values) * (1e6 if kind == TIME else 1)).astype(np.int64)
    if variable is not None and kind == LABEL:
        return pa.array(variable.values, pa.string()).take(pa.array(whole, mask=missing))
    return pa.array(whole, pa.timestamp("us", "UTC"), mask=missing)


def _schema(types: Sequence[Any]) -> Any:
    from pyspark.sql.types import DoubleType, StringType, StructField, StructType, TimestampType

    named = {"double": DoubleType(), "timestamp": TimestampType(), "string": StringType()}
    return StructType([StructField(f"c{n}", named[t] if isinstance(t, str) else t) for n, t in enumerate(types)])


class _Sums:
    """How Spark is to add up arrays from tasks."""

    zero = staticmethod(np.zeros_like)
    addInPlace = staticmethod(np.add)


def _write(cluster: Cluster, frame: Frame, path: str, source: Source, progress: Progress) -> None:
    """Beside the folder first, so that a failure leaves no half result and spares the old one."""
    system, folder = file_system(cluster, path)
    shown, token = without_password(path), uuid.uuid4().hex[:8]
    ours, theirs = (f"{file_system(cluster, each)[1].toString()}/" for each in (path, source.path))
    if ours.startswith(theirs) or theirs.startswith(ours):
        raise InputError(f"Cannot write {shown}: the predictions and the data must not be in or around each other.")
    if system.exists(folder) and not system.exists(folder.suffix(f"/{MARKER}")):
        raise InputError(
            f"Cannot write {shown}: it exists, and is not a folder of earlier predictions. Use a new name."
        )
    parent = f"{folder.getParent().toString().rstrip('/')}/"
    draft, old = (file_system(cluster, f"{parent}_{state}-{token}")[1] for state in ("writing", "replaced"))
    with suppress(Exception):
        system.mkdirs(draft)
    if not system.exists(draft):
        raise InputError(f"Cannot write {shown}: its folder cannot be made, or is read-only.")
    try:
        cluster.run(lambda: frame.write.parquet(draft.toString(), mode="append"), progress)
        system.create(draft.suffix(f"/{MARKER}")).close()
        if system.exists(folder) and not system.rename(folder, old):
            raise InputError(f"Cannot replace {shown}. Close the programs that have it open.")
        if not system.rename(draft, folder):
            system.rename(old, folder)
            raise InputError(f"Cannot write {shown}.")
        system.delete(old, True)
    except BaseException:
        with suppress(Exception):
            cluster.wait_until_idle()  # a cancelled task would make its folder again
            system.delete(draft, True)
        raise


def _first_rows(cluster: Cluster, path: str) -> Table:
    import pyarrow as pa

    rows = cluster.session.read.parquet(literal(path)).limit(_SHOWN_ROWS).toArrow()
    plain = [f.name for f in rows.schema if not pa.types.is_nested(f.type) and not pa.types.is_binary(f.type)]
    table = table_from_frame(rows.select(plain).to_pandas(date_as_object=False, strings_to_categorical=True))
    table.name = "Predictions"
    return table
