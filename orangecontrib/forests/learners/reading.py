"""Reading users' tables. A file gives what its clean twin would, or a message that names the place."""

import csv
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
from Orange.data import ContinuousVariable, Domain, StringVariable, Table, TimeVariable, Variable
from Orange.data.io import TabReader
from xlrd import XLRDError
from xlrd.compdoc import CompDocError

from ..engine.coding import Array
from ..engine.errors import InputError
from . import cells
from .cells import MISSING_NUMBER
from .files import PathLike
from .labels import MOST_CATEGORIES, categories, is_free_text
from .matching import folded
from .table_files import TextColumn, TextTable, read_text_table

#: The key in `Table.attributes` that lists the columns as the file had them.
ORDER_KEY = "forests_column_order"

#: A variable, and its value for each of a column's different cells.
Typed = tuple[Variable, Array]

_CODE = re.compile(r"0\d+|\d{16,}")  # digits that would change as a number
_ORANGE_NAME = re.compile(r"[cmiw]?[CDST]?#.+")  # the short form of Orange's annotations, as in "cD#species"
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ParseError, XLRDError, CompDocError)


def read_table(
    path: PathLike,
    sheet: str | None = None,
    as_text: Collection[str] = (),
    needed: Collection[str] | None = None,
    decimal: str | None = None,
    as_number: Collection[str] = (),
) -> Table:
    """A CSV, Excel or Orange .tab file. Only the last has a target.

    Columns in `as_text` become categories whatever they hold, and numbers in `as_number` never become dates.
    If `needed` is given, any other column is only carried along: it keeps its spellings, and is never refused.
    `decimal` settles numbers such as 1,234.
    """
    path = Path(path)
    with naming_file(path):
        text = read_text_table(path, sheet)
        has_types = text.is_annotated or any(_ORANGE_NAME.fullmatch(column.name) for column in text.columns)
        if has_types and path.suffix.lower() == ".tab":
            return TabReader(str(path)).read()
        table, _ = typed_table(text, as_text, needed, decimal, as_number)
    table.name = path.stem
    return table


@contextmanager
def naming_file(path: PathLike) -> Iterator[None]:
    """Whatever goes wrong becomes a refusal that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _DAMAGED as error:
        raise InputError(f"Cannot read {path}: it is damaged, cut short or locked with a password.") from error
    except (ValueError, csv.Error) as error:
        cause = str(error).removeprefix("Error tokenizing data. C error: ").strip().rstrip(".")
        raise InputError(f"Cannot read {path}: {cause}.") from error


def typed_table(
    text: TextTable,
    as_text: Collection[str] = (),
    needed: Collection[str] | None = None,
    decimal: str | None = None,
    as_number: Collection[str] = (),
) -> tuple[Table, Array]:
    """The table, and the line of each of its rows. A line with no value, such as one of dashes, is no row."""
    as_text, as_number = ({*map(folded, names)} for names in (as_text, as_number))
    needed = {folded(name) for name in (needed if needed is not None else (each.name for each in text.columns))}
    readings = {
        column.name: _readings(column)
        for column in text.columns
        if folded(column.name) not in as_text and not column.is_categorical
    }
    decimal = decimal or _shown_mark(readings)
    typed: list[Typed] = []
    for column in text.columns:
        name, found = folded(column.name), None
        keeps_numbers = name in as_number or name not in needed
        if column.name in readings and (name in needed or not any(map(_CODE.fullmatch, column.labels))):
            try:
                numbers = _numbers(text, column, readings[column.name], decimal)
                found = _dates(text, column) if numbers is None else _quantity(column.name, numbers, keeps_numbers)
            except InputError:
                if name in needed:
                    raise
        variable, values = found or _texts(column, column.name not in readings, name in needed)
        typed.append((variable, values[column.codes]))

    primitive, texts = ([each for each in typed if each[0].is_string == is_text] for is_text in (False, True))
    x, metas = (
        np.array([values for _, values in group], dtype).reshape(len(group), len(text.lines)).T
        for group, dtype in ((primitive, np.float64), (texts, object))
    )
    has_values = ~np.isnan(x).all(axis=1) | (metas != "").any(axis=1)
    x, metas, lines = (each if has_values.all() else each[has_values] for each in (x, metas, text.lines))
    if not len(lines):
        raise InputError("it has a header but no values")
    _refuse_sums(x[:, [v.is_continuous and not v.is_time for v, _ in primitive]], lines[-1])
    table = Table.from_numpy(Domain([v for v, _ in primitive], None, [v for v, _ in texts]), x, metas=metas)
    table.attributes[ORDER_KEY] = [column.name for column in text.columns]
    return table, lines


def decimal_mark(text: TextTable) -> str | None:
    return _shown_mark({column.name: _readings(column) for column in text.columns})


def _shown_mark(readings: dict[str, dict[str, Array]]) -> str | None:
    """A column that reads with one decimal mark only shows which the file uses."""
    shown = {mark for each in readings.values() if len(each) == 1 for mark in each}
    return shown.pop() if len(shown) == 1 else None


def _present(column: TextColumn) -> Array:
    return np.array([label.lower() not in MISSING_NUMBER for label in column.labels])


def _mostly(column: TextColumn, fits: Array, present: Array) -> bool:
    if not fits.any() or fits[present].all():
        return bool(fits.any())
    return bool(fits.sum() > 2 and column.counts[fits].sum() >= 0.75 * column.counts[present].sum())


def _readings(column: TextColumn) -> dict[str, Array]:
    """The column's numbers, by each decimal mark under which the most cells are numbers. Empty if it has few."""
    present = _present(column)
    labels = [label for label, is_present in zip(column.labels, present, strict=True) if is_present]
    if all(cells.is_missing(label) for label in column.labels):
        return dict.fromkeys(".,", np.full(len(present), np.nan))
    might_group = "," in "".join(labels) or all(len(each.rpartition(".")[2]) == 3 for each in labels if "." in each)
    readings = {mark: np.full(len(present), np.nan) for mark in (".," if might_group else ".")}
    for mark, values in readings.items():
        values[present] = cells.as_numbers(labels, mark)
    most = max(np.isfinite(values).sum() for values in readings.values())
    readings = {mark: values for mark, values in readings.items() if np.isfinite(values).sum() == most}
    fits = ~np.isnan(next(iter(readings.values())))
    if not _mostly(column, fits, present) and len(labels) > 10:  # a few, as in "<20", "20-40", are categories
        fits |= np.array([cells.is_marked_number(label) for label in column.labels])
    return readings if _mostly(column, fits, present) else {}


def _numbers(text: TextTable, column: TextColumn, readings: dict[str, Array], decimal: str | None) -> Array | None:
    if not readings:
        return None
    values, *others = readings.values()
    if others and len(differing := np.flatnonzero(np.nan_to_num(values) != np.nan_to_num(others[0]))):
        if decimal is None and cells.may_mark_thousands(column.labels[differing[0]], text.separator):
            raise InputError(
                f"{text.locate(column, differing[0])}, where the mark may be for decimals or for thousands. "
                "Save the file with decimal points and no thousands marks, or choose the decimal mark (--decimal)"
            )
        values = readings[decimal or "."]
    _refuse_strays(text, column, values, "numbers")
    if np.isinf(values).any():  # Orange's table would make them missing without a word
        first = column.codes[np.argmax(np.isinf(values)[column.codes])]
        raise InputError(f"{text.locate(column, first)}, which is infinite. Correct it or leave it empty")
    return values


def _quantity(name: str, numbers: Array, stays_number: bool) -> Typed:
    if stays_number or not cells.are_numbered_dates(name, numbers):
        return ContinuousVariable(name), numbers
    return time_column(name, cells.numbered_dates(numbers))


def time_column(name: str, seconds: Array) -> Typed:
    return TimeVariable(name, have_date=1, have_time=int((np.nan_to_num(seconds) % 86_400).any())), seconds


def _dates(text: TextTable, column: TextColumn) -> Typed | None:
    fits = np.array([cells.looks_like_date(label) for label in column.labels])
    if not _mostly(column, fits, _present(column)):
        return None
    readings = cells.as_times([label for label, fit in zip(column.labels, fits, strict=True) if fit])
    seconds = np.full(len(fits), np.nan)
    seconds[fits] = readings[0]
    if np.isnan(seconds).all():
        return None
    if len(readings) > 1:
        example = np.flatnonzero(fits)[np.argmax(readings[0] != readings[1])]
        raise InputError(
            f"{text.locate(column, example)}, where day and month could be either way round. Write dates as 2024-12-31"
        )
    _refuse_strays(text, column, seconds, "dates")
    return time_column(column.name, seconds)


def _refuse_strays(text: TextTable, column: TextColumn, values: Array, kind: str) -> None:
    strays = np.isnan(values) & _present(column) if np.isnan(values).any() else np.zeros(0, np.bool_)
    if strays.any():
        first = column.codes[np.argmax(strays[column.codes])]
        problem = "where a plain number is needed" if np.isnan(values).all() else f"among {kind}"
        raise InputError(
            f"{text.locate(column, first)}, {problem}. Correct it or leave it empty, or make the column categorical"
        )


def _refuse_sums(numbers: Array, line: int) -> None:
    """Whatever it is called, or if it has no name."""
    filled = np.isfinite(numbers[-1])
    above, last = np.nan_to_num(numbers[:-1, filled]), numbers[-1, filled]
    if len(above) > 4 and len(last):
        with np.errstate(over="ignore", invalid="ignore"):
            are_sums = np.isclose(above.sum(axis=0), last, rtol=1e-4, atol=0).all()
            stands_out = (np.abs(last) > 3 * np.abs(above).max(axis=0)).any()
        if are_sums and stands_out:
            raise InputError(f"line {line:,} sums up the other rows. Remove that line")


def _texts(column: TextColumn, as_categories: bool, unifies: bool) -> Typed:
    labels = ["" if cells.is_missing(label) else label for label in column.labels]
    if len(labels) - labels.count("") <= MOST_CATEGORIES:
        variable, codes = categories(column.name, labels, column.counts if unifies else None)
        if as_categories or not is_free_text(len(variable.values), len(column.codes)):
            return variable, codes
    return StringVariable(column.name), np.array(labels, object)
