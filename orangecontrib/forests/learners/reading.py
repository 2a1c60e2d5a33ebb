"""Reading users' tables. A file gives what its clean twin would, or a message that names the place."""

import csv
import gzip
import io
import re
import unicodedata
import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd
from Orange.data import ContinuousVariable, DiscreteVariable, Domain, StringVariable, Table, TimeVariable, Variable
from Orange.data.util import get_unique_names_duplicates

from ..engine.coding import Array
from ..engine.errors import InputError, require_memory
from .cells import MISSING, MISSING_NUMBER, as_numbers, as_times, looks_like_date
from .files import PathLike
from .matching import folded

EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xls")
MOST_CATEGORIES = 10_000
#: The key in `Table.attributes` that lists the columns as the file had them.
ORDER_KEY = "forests_column_order"

_HEAD = 50  # lines in which the header is looked for
_GUARD = re.compile(r"^'(?=[-+=@])")  # what keeps text from being run as a formula


@dataclass(frozen=True)
class _Column:
    name: str
    labels: list[str]  # the different cells
    codes: Array  # for each row
    lines: Array

    def place(self, label: int) -> str:
        return f"'{self.name}' has '{self.labels[label]}' on line {self.lines[np.argmax(self.codes == label)]:,}"

    def mostly(self, fits: Array, present: Array) -> bool:
        rows = np.bincount(self.codes, minlength=len(self.labels))
        return bool(fits.any()) and bool(
            fits[present].all() or (fits.sum() > 2 and rows[fits].sum() >= 0.75 * rows[present].sum())
        )


def read_table(
    path: PathLike,
    sheet: str | None = None,
    as_text: Collection[str] = (),
    needed: Collection[str] | None = None,
    decimal: str | None = None,
) -> Table:
    """A CSV, Excel or Orange .tab file, with no target chosen.

    Columns in `as_text` become categories whatever they hold. If `needed` is given, any other
    column that does not read cleanly stays text. `decimal` settles numbers such as 1,234.
    """
    path = Path(path)
    try:
        if path.suffix.lower() == ".tab":
            return Table(str(path))
        columns, separator = read_columns(path, sheet)
        table = _typed(columns, separator, {*map(folded, as_text)}, needed and {*map(folded, needed)}, decimal)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, EOFError, KeyError, csv.Error, zipfile.BadZipFile) as error:
        cause = str(error).removeprefix("Error tokenizing data. C error: ").strip().rstrip(".")
        raise InputError(f"Cannot read {path}: {cause}.") from error
    table.name = path.stem
    return table


def read_columns(path: Path, sheet: str | None) -> tuple[list[_Column], str]:
    require_memory(12 * path.stat().st_size, f"reading {path.name}")
    if path.suffix.lower() in EXCEL_SUFFIXES:
        text, separator = _excel_as_text(path, sheet), "\t"
    else:
        raw = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
        decoded = charset_normalizer.from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
        if decoded is None or "\0" in str(decoded):
            raise InputError("it is not a text table. Save it as CSV or Excel")
        text = str(decoded)
        separator = _separator(text)

    # Titles and notes above the header fill fewer cells than it does.
    filled = [
        sum(bool(cell.strip()) for cell in row)
        for row in islice(csv.reader(io.StringIO(text[: 2**24], None), delimiter=separator), _HEAD)
    ]
    if not any(filled):
        raise InputError("it is empty")
    first = next(number for number, count in enumerate(filled) if count > max(filled) / 2)
    cells = pd.read_csv(
        io.StringIO(text, None),
        sep=separator,
        header=None,
        skiprows=first,
        dtype="category",
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=separator != "\t",
        low_memory=False,
    )
    coded = []
    for _, column in cells.items():
        numbers, labels = pd.factorize(np.array([*(tidy_cell(cell) for cell in column.cat.categories), ""], object))
        coded.append((numbers[column.cat.codes], labels))
    rows = np.flatnonzero(np.any([(labels != "")[codes] for codes, labels in coded], axis=0))[1:]
    if not len(rows):
        raise InputError("it has a header but no rows")

    columns = []
    for number, (codes, labels) in enumerate(coded):
        used, own = np.unique(codes[rows], return_inverse=True)
        if labels[codes[0]] or any(labels[used]):  # the column with no name holds row numbers
            columns.append(
                _Column(labels[codes[0]] or f"id_{number + 1}", labels[used].tolist(), own, first + 1 + rows)
            )
    return columns, separator


def tidy_cell(cell: str) -> str:
    """Cells that look the same become the same."""
    cell = cell.strip() if cell.isascii() else unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip()
    return _GUARD.sub("", cell) if cell.startswith("'") else cell


def _separator(text: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", "|", ","]  # a comma may be a decimal mark
    lines = [line for line in text[: 2**20].splitlines()[:_HEAD] if line.strip()]
    if not lines:
        raise InputError("it is empty")
    try:
        return sniffer.sniff(
            "\n".join(re.sub('"[^"]*"', "", line) for line in lines[len(lines) // 3 :]), "\t;|,"
        ).delimiter
    except csv.Error as error:
        raise InputError("its columns are not evenly separated by commas, semicolons or tabs") from error


def _excel_as_text(path: Path, sheet: str | None) -> str:
    with pd.ExcelFile(path) as book:
        frames = (
            book.parse(name, header=None, dtype=object, na_filter=False)
            for name in ([sheet] if sheet else book.sheet_names)
        )
        frame = next((frame for frame in frames if min(frame.shape) > 1), pd.DataFrame())
    return frame.to_csv(sep="\t", header=False, index=False)


def _typed(
    columns: list[_Column], separator: str, as_text: set[str], needed: Collection[str] | None, decimal: str | None
) -> Table:
    numeric = {column.name: _readings(column) for column in columns if folded(column.name) not in as_text}
    # A column that reads with one decimal mark only shows which the file uses.
    shown = {next(iter(readings)) for readings in numeric.values() if len(readings) == 1}
    decimal = decimal or (shown.pop() if len(shown) == 1 else None)
    groups: tuple[list[tuple[Variable, Array]], ...] = [], []
    for name, column in zip(get_unique_names_duplicates([column.name for column in columns]), columns, strict=True):
        is_needed = needed is None or folded(name) in needed
        is_code = not is_needed and any(re.fullmatch(r"0\d+|\d{16,}", label) for label in column.labels)
        found = None
        if column.name in numeric and not is_code:
            try:
                found = _numbers(name, column, numeric[column.name], separator, decimal) or _times(name, column)
            except InputError:
                if is_needed:
                    raise
        variable, values = found or _texts(name, column, folded(name) in as_text)
        groups[variable.is_string].append((variable, values[column.codes]))
    x, metas = (
        np.array([values for _, values in group], dtype).reshape(len(group), len(columns[0].codes)).T
        for group, dtype in zip(groups, (np.float64, object), strict=True)
    )
    table = Table.from_numpy(Domain([v for v, _ in groups[0]], None, [v for v, _ in groups[1]]), x, metas=metas)
    table.attributes[ORDER_KEY] = get_unique_names_duplicates([column.name for column in columns])
    return table


def _readings(column: _Column) -> dict[str, Array]:
    """The column's numbers, by each decimal mark under which the most cells are numbers."""
    joined = "".join(column.labels)
    might_group = "," in joined or all(len(label.rpartition(".")[2]) == 3 for label in column.labels if "." in label)
    present = [label if label.lower() not in MISSING_NUMBER else "" for label in column.labels]
    filled = np.array([bool(label) for label in present])
    readings = {}
    for mark in ".," if might_group else ".":
        readings[mark] = np.full(len(present), np.nan)
        readings[mark][filled] = as_numbers([label for label in present if label], mark)
    most = max(np.isfinite(values).sum() for values in readings.values())
    if not column.mostly(~np.isnan(next(v for v in readings.values() if np.isfinite(v).sum() == most)), filled):
        return (
            {}
            if filled.any() or any(label.lower() not in MISSING for label in column.labels)
            else dict.fromkeys(".,", readings["."])
        )
    return {mark: values for mark, values in readings.items() if np.isfinite(values).sum() == most}


def _numbers(
    name: str, column: _Column, readings: dict[str, Array], separator: str, decimal: str | None
) -> tuple[Variable, Array] | None:
    if not readings:
        return None
    values, *others = readings.values()
    differing = np.flatnonzero(np.nan_to_num(values) != np.nan_to_num(others[0])) if others else np.zeros(0, np.intp)
    if len(differing):
        if decimal is None and (separator == ";" or "," in column.labels[differing[0]]):
            raise InputError(
                f"{column.place(differing[0])}, where the mark may be for decimals or for thousands. "
                "Save the file with commas between columns and no thousands marks, or give --decimal"
            )
        values = readings[decimal or "."]
    _refuse_strays(column, values, "numbers")
    return ContinuousVariable(name), values


def _times(name: str, column: _Column) -> tuple[Variable, Array] | None:
    fits = np.array([looks_like_date(label) for label in column.labels])
    if not column.mostly(fits, np.array([label.lower() not in MISSING_NUMBER for label in column.labels])):
        return None
    readings = as_times([label for label, fit in zip(column.labels, fits, strict=True) if fit])
    values = np.full(len(fits), np.nan)
    values[fits] = readings[0]
    if np.isnan(values).all():
        return None
    if len(readings) > 1:
        example = np.flatnonzero(fits)[np.argmax(readings[0] != readings[1])]
        raise InputError(
            f"{column.place(example)}, where day and month could be either way round. Write dates as 2024-12-31"
        )
    _refuse_strays(column, values, "dates")
    return TimeVariable(name, have_date=1, have_time=int((np.nan_to_num(values) % 86_400).any())), values


def _refuse_strays(column: _Column, values: Array, kind: str) -> None:
    for label in np.flatnonzero(np.isnan(values)):
        if column.labels[label].lower() not in MISSING_NUMBER:
            raise InputError(
                f"{column.place(label)}, among {kind}. Correct it or leave it empty, or make the column categorical"
            )


def _texts(name: str, column: _Column, as_categories: bool) -> tuple[Variable, Array]:
    labels = sorted(label for label in column.labels if label.lower() not in MISSING)
    n_rows = len(column.codes)
    if len(labels) > MOST_CATEGORIES or (not as_categories and len(labels) > max(20, n_rows / 2)):
        return StringVariable(name), np.array(
            ["" if label.lower() in MISSING else label for label in column.labels], object
        )
    numbers = as_numbers(labels, ".")
    labels = labels if np.isnan(numbers).any() else [labels[place] for place in np.argsort(numbers, kind="stable")]
    codes = {label: float(code) for code, label in enumerate(labels)}
    return DiscreteVariable(name, labels), np.array([codes.get(label, np.nan) for label in column.labels])
