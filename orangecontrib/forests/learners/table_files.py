"""From a CSV or Excel file to columns of text: its separator, its header, and which lines are rows."""

import csv
import gzip
import io
import re
import unicodedata
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd
from Orange.data.util import get_unique_names_duplicates

from ..engine.coding import Array
from ..engine.errors import InputError, require_memory

EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xls")
#: How a last row that sums up the others begins.
SUMMARY = re.compile(r"(?i)((grand|sub)[- ]?)?(totals?|sum|mean|average):?")

_HEAD = 50  # lines in which the header is looked for
_SEPARATORS = "\t;|,"  # the comma last, since it may be a decimal mark
_GUARD = re.compile(r"^'(?=[-+=@])")  # what keeps text from being run as a formula
_ORANGE_TYPE = re.compile(r"c|continuous|t|time|s|string|text|")  # anything else is a list of categories
_ORANGE_ROLES = re.compile(r"(?:(?:class|meta|ignore|weight|[cmiw]|[^\s=]+=(?:\\ |\S)*)(?: +|$))*")


@dataclass(frozen=True)
class TextColumn:
    name: str
    position: int  # among the cells of a line
    labels: list[str]  # the different cells
    codes: Array  # for each row
    is_categorical: bool  # by Orange's type annotations

    @property
    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.labels))


@dataclass(frozen=True)
class TextTable:
    columns: list[TextColumn]
    header_line: int  # lines count from 1
    lines: Array  # of the rows
    separator: str
    is_annotated: bool  # with Orange's two further header lines

    def locate(self, column: TextColumn, label: int) -> str:
        line = self.lines[np.argmax(column.codes == label)]
        return f"'{column.name}' has '{column.labels[label]:.60}' on line {line:,}"


def read_text_table(path: Path, sheet: str | None = None) -> TextTable:
    require_memory(12 * path.stat().st_size, f"reading {path.name}")
    if not path.stat().st_size:
        raise InputError("it is empty")
    if path.suffix.lower() in EXCEL_SUFFIXES:
        return parse_text(_excel_as_text(path, sheet), "\t")
    raw = path.read_bytes()
    return parse_text(decoded(_unzipped(raw, path.name) if path.suffix.lower() == ".gz" else raw)[0])


def decoded(raw: bytes) -> tuple[str, str]:
    """The text, and Python's name for its encoding."""
    match = charset_normalizer.from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if match is None:
        raise InputError("it is not a text table in UTF-8. Save it as CSV UTF-8 or Excel")
    text = str(match)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"it is not a text table: line {line:,} has a NUL character. Save it as CSV or Excel")
    return text, match.encoding


def parse_text(text: str, separator: str | None = None) -> TextTable:
    separator = separator or _separator(text)
    head = [
        [tidy_cell(cell) for cell in row]
        for row in islice(csv.reader(io.StringIO(text[: 2**24], None), delimiter=separator), _HEAD)
    ]
    # Titles and notes above the header fill fewer cells than it does.
    filled = [sum(map(bool, row)) for row in head]
    if not any(filled):
        raise InputError("it is empty")
    first = next(number for number, count in enumerate(filled) if count > max(filled) / 2)
    types = _orange_types(head[first + 1 : first + 3])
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
    coded = [_tidied(column) for _, column in cells.items()]
    n_filled = np.sum([(labels != "")[codes] for codes, labels in coded], axis=0)
    is_header = np.all([codes == codes[0] for codes, _ in coded], axis=0)  # joined files repeat it
    is_header[: 3 if types else 1] = True
    rows = np.flatnonzero((n_filled > 0) & ~is_header)
    if not len(rows):
        raise InputError("it has a header but no rows")

    # The column with no name holds row numbers.
    names = {
        position: labels[codes[0]] or f"id_{position + 1}"
        for position, (codes, labels) in enumerate(coded)
        if labels[codes[0]] or (labels != "")[codes[rows]].any()
    }
    columns = []
    for position, name in zip(names, get_unique_names_duplicates(list(names.values())), strict=True):
        codes, labels = coded[position]
        used, own = np.unique(codes[rows], return_inverse=True)
        is_categorical = position < len(types) and not _ORANGE_TYPE.fullmatch(types[position])
        columns.append(TextColumn(name, position, labels[used].tolist(), own, is_categorical))
    table = TextTable(columns, first + 1, first + 1 + rows, separator, bool(types))
    last_line = text[-1000:].rstrip().rpartition("\n")[2]
    _refuse_notes(table, n_filled[rows], (n_filled == 0)[rows - 1], separator not in last_line)
    return table


def tidy_cell(cell: str) -> str:
    """Cells that look the same become the same."""
    cell = cell.strip() if cell.isascii() else unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip()
    return _GUARD.sub("", cell) if cell.startswith("'") else cell


def _tidied(column: pd.Series) -> tuple[Array, Array]:
    """Each row's place among the different tidy cells, and those cells."""
    places, labels = pd.factorize(np.array([*map(tidy_cell, column.cat.categories), ""], object))
    return places[column.cat.codes], labels


def _orange_types(below_header: Sequence[list[str]]) -> list[str]:
    """Orange's Save Data writes a line of types and a line of roles. Empty if these two are not such."""
    if len(below_header) < 2 or not all(map(_ORANGE_ROLES.fullmatch, below_header[1])):
        return []
    types, roles = below_header
    words = {word for cell in roles for word in cell.split()}
    are_types = all(_ORANGE_TYPE.fullmatch(cell) or " " in cell or cell in ("d", "discrete") for cell in types)
    is_known = {"continuous", "discrete"} & {*types} or ({"class", "meta"} & words and (are_types or "" in roles))
    return types if is_known else []


def _refuse_notes(table: TextTable, n_filled: Array, follow_gaps: Array, ends_bare: bool) -> None:
    """Totals and footnotes would be taken for rows."""

    def first_cell(row: int) -> tuple[TextColumn, int]:
        return next((column, column.codes[row]) for column in table.columns if column.labels[column.codes[row]])

    apart = np.append(follow_gaps[:-1], follow_gaps[-1] or ends_bare)
    if len(table.columns) > 2 and len(notes := np.flatnonzero(apart & (n_filled == 1))):
        column, label = first_cell(notes[0])
        line = table.lines[notes[0]]
        raise InputError(f"line {line:,} has only '{column.labels[label]:.60}'. Remove notes below the header")
    column, label = first_cell(-1)
    if SUMMARY.fullmatch(column.labels[label]) and column.counts[label] == 1 and len(table.lines) > 2:
        raise InputError(f"{table.locate(column, label)}, which sums up the other rows. Remove that line")


def _separator(text: str) -> str:
    lines = [re.sub('"[^"]*"', "", line) for line in text[: 2**20].splitlines()[:_HEAD] if line.strip()]
    sample = "\n".join(line for line in lines[len(lines) // 3 :] if any(each in line for each in _SEPARATORS))
    if not sample:  # one column
        return "\t"
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff(sample, _SEPARATORS).delimiter
    except csv.Error as error:
        raise InputError(
            f"its first {len(lines)} lines differ in their numbers of commas, semicolons or tabs"
        ) from error


def _unzipped(raw: bytes, name: str) -> bytes:
    """Piece by piece, since a small file can hold more than fits in memory."""
    pieces: list[bytes] = []
    with gzip.open(io.BytesIO(raw)) as file:
        while piece := file.read(2**24):
            pieces.append(piece)
            require_memory(12 * sum(map(len, pieces)), f"reading {name}")
    return b"".join(pieces)


def _excel_as_text(path: Path, sheet: str | None) -> str:
    with path.open("rb") as file:
        if file.read(2) not in (b"PK", b"\xd0\xcf"):
            raise InputError("it is not an Excel workbook. Open it and save it as one, or name it .csv if it is text")
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            require_memory(4 * sum(member.file_size for member in archive.infolist()), f"reading {path.name}")
    with pd.ExcelFile(path) as book:
        frame = book.parse(sheet or default_sheet(book), header=None, dtype=object, na_filter=False)
    return frame.to_csv(sep="\t", header=False, index=False)


def default_sheet(book: pd.ExcelFile) -> str:
    """The first that has a table, or failing that the most cells. Notes often come before the data."""
    sizes = {}
    for name in book.sheet_names:
        head = book.parse(name, header=None, dtype=object, nrows=_HEAD)
        if min(head.shape) > 1:
            return name
        sizes[name] = head.size
    return max(sizes, key=sizes.__getitem__)
