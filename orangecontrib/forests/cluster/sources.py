"""Files that Spark reads, and their cells as numbers and labels."""

import os
import pickle
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import numpy as np
from Orange.data import Variable

from ..engine.coding import Array
from ..engine.errors import InputError, listed
from ..engine.work import Progress, silent
from ..learners.cells import is_missing
from ..learners.files import PathLike
from ..learners.matching import label_codes, match_names
from .connection import Connection, without_password
from .csv_files import Batch, Dialect, distinct
from .jobs import Cluster, Frame, Rdd
from .parquet_files import LABEL, NUMBER, OTHER, TIME, RowGroups, parts_of, read_part
from .sessions import connected

_HEAD_BYTES = 2**19
_BATCH_ROWS, _BATCH_CELLS = 2**15, 2**22
_KINDS = {
    **dict.fromkeys(["byte", "short", "integer", "long", "float", "double", "decimal"], NUMBER),
    **dict.fromkeys(["date", "timestamp", "timestamp_ntz"], TIME),
    **dict.fromkeys(["string", "char", "varchar", "boolean"], LABEL),
}


@dataclass(frozen=True)
class Source:
    connection: Connection
    path: str
    kinds: dict[str, str]  # of the columns, by name
    dialect: Dialect | None = None  # for CSV
    schema: Any = None  # for Parquet
    parts: list[RowGroups] | None = None  # if tasks can read the Parquet files for themselves

    def __repr__(self) -> str:
        return f"Source({self.shown_path!r})"

    @property
    def shown_path(self) -> str:
        return without_password(self.path)

    def find(self, names: Sequence[str]) -> list[str]:
        """The columns' own spelling of these names."""
        known = list(self.kinds)
        places = match_names(names, known)
        if absent := [name for name, place in zip(names, places, strict=True) if place is None]:
            raise InputError(f"{self.shown_path} has no column {listed(absent)}. It has {listed(known, 12)}.")
        return [known[place] for place in places if place is not None]

    def settled(self, needed: Collection[str], categorical: Collection[str], numeric: Collection[str] = ()) -> "Source":
        """With the kinds that are asked for. A needed column whose first rows do not read cleanly is refused."""
        kinds = self.kinds
        if self.dialect is not None:
            kinds = _csv_kinds(self.dialect, self.shown_path, categorical, needed, numeric)
        if unusable := [name for name in needed if kinds[name] == OTHER]:
            raise InputError(f"Only numbers, dates and labels can be used, which {listed(unusable)} does not hold.")
        return replace(self, kinds=kinds | dict.fromkeys(categorical, LABEL))

    def frame(self, cluster: Cluster, names: Sequence[str] | None = None) -> Frame:
        """For `Reader`. From Parquet only `names` are read."""
        cluster.session.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", self._batch_rows)
        if self.dialect is not None:
            return self.dialect.frame(cluster.session, literal(self.path))
        places = self.reader.places  # pyspark trips over dots and backticks in names
        columns = (f"`{name.replace('`', '``')}` AS c{places[name]}" for name in names or self.kinds)
        return cluster.session.read.schema(self.schema).parquet(literal(self.path)).selectExpr(*columns)

    def map_parts(
        self, cluster: Cluster, names: Sequence[str], work: Callable[[int, Iterator[Batch]], Iterator[Any]]
    ) -> Rdd:
        """Whatever `work` yields for each part of the files, given its number and its batches."""
        if self.parts is None:
            return _map_batches(self.frame(cluster, names), work)
        n_rows, all_places = self._batch_rows, self.reader.places
        places, numbered = {name: all_places[name] for name in names}, list(enumerate(self.parts))
        tasks = cluster.context.parallelize(numbered, len(numbered))
        return tasks.flatMap(lambda task: work(task[0], read_part(task[1], places, n_rows)))

    @property
    def _batch_rows(self) -> int:
        return min(_BATCH_ROWS, _BATCH_CELLS // len(self.kinds) + 1)

    @property
    def reader(self) -> "Reader":
        if self.dialect is None:
            return Reader(self.kinds, {name: place for place, name in enumerate(self.kinds)}, None)
        return Reader(self.kinds, self.dialect.places, replace(self.dialect, head=None))


@dataclass(frozen=True)
class Reader:
    """What a task needs of a source. It holds no connection, and so no secrets."""

    kinds: dict[str, str]
    places: dict[str, int]
    dialect: Dialect | None

    def rows(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        cleaned = batches if self.dialect is None else map(self.dialect.data_rows, batches)
        return (batch for batch in cleaned if batch.num_rows)

    def cells(self, batch: Batch, name: str) -> Any:
        return batch[f"c{self.places[name]}"]

    def numbers(self, batch: Batch, name: str) -> Array:
        """Times are seconds since 1970."""
        import pyarrow as pa

        cells = self.cells(batch, name)
        if self.dialect is not None:
            values = (self.dialect.times if self.kinds[name] == TIME else self.dialect.numbers)(batch, name)
        elif self.kinds[name] == TIME:
            values = cells.cast(pa.timestamp("us"), False).cast("int64").cast("float64", False).to_numpy(False) / 1e6
        else:
            # Arrow's own conversion of decimals can be a last digit off the number as it is typed.
            cells = cells.cast("string") if pa.types.is_decimal(cells.type) else cells
            values = cells.cast("float64", safe=False).to_numpy(False)
        if np.isinf(values).any():
            raise InputError(f"'{name}' has infinite values. Correct them, or make them missing.")
        return values

    def labels(self, batch: Batch, name: str) -> tuple[Array, list[str]]:
        """Each row's place among the labels. A missing one is empty."""
        codes, labels = distinct(self.cells(batch, name))
        if self.dialect is not None and (garbled := next((each for each in labels if "\ufffd" in each), None)):
            raise InputError(f"'{name}' has '{garbled}', which is not {self.dialect.encoding}. Save the file as UTF-8.")
        return codes, ["" if is_missing(label) else label for label in labels]

    def values(
        self, batch: Batch, variables: Sequence[Variable], names: Sequence[str]
    ) -> tuple[Array, dict[int, Array]]:
        """Rows by variables, from the named columns; and by variable, the rows whose label it does not list."""
        x, foreign = np.empty((batch.num_rows, len(variables)), order="F"), {}
        for place, (variable, name) in enumerate(zip(variables, names, strict=True)):
            if variable.is_discrete:
                codes, labels = self.labels(batch, name)
                recoded = label_codes(labels, variable.values)
                x[:, place], foreign[place] = recoded[codes], (np.isnan(recoded) & (np.array(labels) != ""))[codes]
            else:
                x[:, place] = self.numbers(batch, name)
        return x, foreign


def open_source(
    path: PathLike, connection: Connection | None = None, decimal: str | None = None, progress: Progress = silent
) -> Source:
    """A file, a folder or a pattern, of Parquet or CSV. Only its first lines are read."""
    connection, path = connection or Connection(), full_path(path)
    with connected(connection, progress) as cluster:
        return cluster.run(lambda: _study(cluster, path, decimal), progress)


def full_path(path: PathLike) -> str:
    path = os.path.expanduser(os.fspath(path).strip().strip('"'))
    if not path:
        raise InputError("The path is empty.")
    return path if re.match(r"\w\w+:|/", path) else os.path.abspath(path)


def file_system(cluster: Cluster, path: str) -> tuple[Any, Any]:
    """Hadoop's file system for a path, and the path within it."""
    location = cluster.context._jvm.org.apache.hadoop.fs.Path(path)
    system = location.getFileSystem(cluster.context._jsc.hadoopConfiguration())
    return system, system.makeQualified(location)


def _map_batches(frame: Frame, work: Callable[[int, Iterator[Batch]], Iterator[Any]]) -> Rdd:
    from pyspark import RDD
    from pyspark.serializers import CPickleSerializer

    def pickled(batches: Iterator[Batch]) -> Iterator[Batch]:
        import pyarrow as pa
        from pyspark import TaskContext

        for found in work(TaskContext.get().partitionId(), batches):
            yield pa.record_batch({"found": [pickle.dumps(found, pickle.HIGHEST_PROTOCOL)]})

    # The frame's own `.rdd` would pickle the bytes once more, as text, which takes longer than reading the files.
    context, found = frame.sparkSession.sparkContext, frame.mapInArrow(pickled, "found binary")._jdf
    as_bytes = getattr(found, "as")(context._jvm.org.apache.spark.sql.Encoders.BINARY())
    return RDD(as_bytes.javaRDD(), context, CPickleSerializer())


def literal(path: str) -> str:
    """Spark takes 'plots [2024].csv' for a pattern."""
    return re.sub(r"([\[\]{}*?])", r"\\\1", path) if os.name != "nt" and os.path.exists(path) else path


def _study(cluster: Cluster, path: str, decimal: str | None) -> Source:
    shown, jvm = without_password(path), cluster.context._jvm
    system, pattern = file_system(cluster, literal(path))
    if not system.globStatus(pattern):
        raise InputError(f"Spark cannot find {shown}. Check the path; on a cluster, every worker must see it.")
    files = cluster.session.read.format("binaryFile").load(literal(path)).inputFiles()
    if not files:
        raise InputError(f"Spark finds no data in {shown}. It skips empty files, and names that begin with _ or a dot.")
    system, first = file_system(cluster, unquote(min(files)))
    codec = jvm.org.apache.hadoop.io.compress.CompressionCodecFactory(system.getConf()).getCodec(first)
    stream = system.open(first) if codec is None else codec.createInputStream(system.open(first))
    try:
        head = bytes(stream.readNBytes(_HEAD_BYTES))
    finally:
        stream.close()
    if head.startswith(b"PAR1"):
        # By default the first file speaks for all, and a column that only others have would be lost.
        schema = cluster.session.read.option("mergeSchema", len(files) > 1).parquet(literal(path)).schema
        kinds = {field.name: _KINDS.get(field.dataType.typeName(), OTHER) for field in schema.fields}
        return Source(cluster.connection, path, kinds, schema=schema, parts=parts_of(files, kinds))
    dialect = Dialect.of(head, len(head) < _HEAD_BYTES and len(files) == 1, shown, decimal)
    return Source(cluster.connection, path, _csv_kinds(dialect, shown, (), [], ()), dialect)


def _csv_kinds(
    dialect: Dialect, path: str, categorical: Collection[str], needed: Collection[str], numeric: Collection[str]
) -> dict[str, str]:
    domain = dialect.domain(path, categorical, needed, numeric)
    return {
        name: TIME if domain[name].is_time else NUMBER if domain[name].is_continuous else LABEL
        for name in dialect.places
    }
