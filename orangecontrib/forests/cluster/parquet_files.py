"""Parquet files on a disk or a network share, which tasks can read for themselves.

Spark's reader turns columns into rows and back again on their way to Python, which takes several
times as long. It is still used for every other file system, and wherever the two might differ.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from .csv_files import Batch

NUMBER, TIME, LABEL, OTHER = "numeric", "time", "categorical", "other"

#: What one task reads: files, each with the number of one of its row groups.
RowGroups = list[tuple[str, int]]

_MOST_FILES = 2_000  # the driver reads the footer of each
_FEWEST_PARTS = 8
_FEWEST_ROWS, _MOST_ROWS = 2**15, 2**21  # in a part, as far as the row groups allow


def parts_of(urls: Sequence[str], kinds: Mapping[str, str]) -> list[RowGroups] | None:
    """`kinds` are the columns as Spark sees them. None leaves the reading to Spark."""
    import pyarrow.parquet as pq

    if len(urls) > _MOST_FILES or any(urlsplit(url)[:2] != ("file", "") for url in urls):
        return None
    groups = []
    for path in sorted(url2pathname(urlsplit(url).path) for url in urls):
        with pq.ParquetFile(path) as file:
            if {field.name: _kind(field.type) for field in file.schema_arrow} != kinds:
                return None  # such as columns that only some files have, or that the folders' names hold
            groups += [(path, n, file.metadata.row_group(n).num_rows) for n in range(file.num_row_groups)]
    size = min(max(sum(n_rows for *_, n_rows in groups) // _FEWEST_PARTS, _FEWEST_ROWS), _MOST_ROWS)
    parts: list[RowGroups] = [[]]
    n_taken = 0
    for path, number, n_rows in groups:
        if n_taken >= size:
            parts.append([])
            n_taken = 0
        parts[-1].append((path, number))
        n_taken += n_rows
    return parts


def read_part(part: RowGroups, places: Mapping[str, int], n_rows: int) -> Iterator[Batch]:
    """The columns in `places`, named and typed as Spark would send them."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    for path in dict(part):
        numbers = [number for each, number in part if each == path]
        with pq.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
            for batch in file.iter_batches(n_rows, numbers, list(places), use_threads=False):
                columns = (batch[name] for name in places)
                plain = [each.dictionary_decode() if pa.types.is_dictionary(each.type) else each for each in columns]
                yield pa.record_batch(plain, names=[f"c{place}" for place in places.values()])


def _kind(arrow_type: Any) -> str:
    from pyarrow import types

    if types.is_dictionary(arrow_type):
        return _kind(arrow_type.value_type)
    if types.is_integer(arrow_type) or types.is_floating(arrow_type) or types.is_decimal(arrow_type):
        return NUMBER
    if types.is_date(arrow_type) or types.is_timestamp(arrow_type):
        return TIME
    return (
        LABEL
        if types.is_string(arrow_type) or types.is_large_string(arrow_type) or types.is_boolean(arrow_type)
        else OTHER
    )
