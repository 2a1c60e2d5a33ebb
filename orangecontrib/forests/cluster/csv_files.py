"""CSV files on Spark. The add-on's own reader studies the first lines, and its rules then apply to every cell."""

import csv
import io
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from Orange.data import Table
from Orange.data.util import get_unique_names_duplicates

from ..engine.coding import Array
from ..engine.errors import InputError
from ..learners.cells import MISSING_NUMBER, as_numbers, as_times, looks_like_date
from ..learners.reading import read_columns, read_table, tidy_cell
from .jobs import Frame

Batch: TypeAlias = Any  # pyarrow's RecordBatch

_PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


@dataclass(frozen=True)
class Dialect:
    head: bytes  # whole lines from the start of the first file
    separator: str
    encoding: str
    multiline: bool
    preamble: list[list[str]]  # any titles, then the header
    places: dict[str, int]  # of the columns, by name
    decimal: str | None  # if the head shows it
    dates: dict[str, list[str]]  # from the head. They settle the order of day and month for every task.

    @classmethod
    def of(cls, head: bytes, is_whole: bool, path: str, decimal: str | None) -> "Dialect":
        if b"\0" in head:
            raise InputError(f"Cannot read {path}: it is neither Parquet nor CSV in UTF-8. Save it as one of those.")
        head = head if is_whole else head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
        _on_file(head, path, lambda file: read_table(file, needed=[]))
        columns, separator = _on_file(head, path, lambda file: read_columns(file, None))
        encoding = "UTF-8" if head.decode(errors="ignore").encode() == head else "windows-1252"
        text = io.StringIO(head.decode(encoding, "replace").removeprefix("\ufeff"), None)
        records = list(csv.reader(text, delimiter=separator, skipinitialspace=separator != "\t"))
        above = [[tidy_cell(cell) for cell in record] for record in records[: columns[0].lines[0] - 1]]
        preamble = [record for record in above if any(record)]
        names = [cell or f"id_{number + 1}" for number, cell in enumerate(preamble[-1])]
        kept = [number for number, name in enumerate(names) if any(name == column.name for column in columns)]
        places = dict(zip(get_unique_names_duplicates([names[number] for number in kept]), kept, strict=True))
        labels = dict(zip(places, (column.labels for column in columns), strict=True))
        return cls(
            head=head,
            separator=separator,
            encoding=encoding,
            multiline=any("\n" in cell for record in records for cell in record),
            preamble=preamble,
            places=places,
            decimal=decimal or _decimal_mark(list(labels.values())),
            dates={name: [label for label in each if looks_like_date(label)] for name, each in labels.items()},
        )

    def first_rows(self, path: str, as_text: Collection[str], needed: Collection[str]) -> Table:
        return _on_file(self.head, path, lambda file: read_table(file, None, as_text, needed, self.decimal))

    def frame(self, session: Any, path: str) -> Frame:
        """Every cell as text, then the whole line if it has another number of cells, then the file's name."""
        schema = ", ".join(f"c{number} string" for number in range(len(self.preamble[-1]) + 1))
        return session.read.csv(
            path,
            schema,
            sep=self.separator,
            encoding=self.encoding,
            escape='"',
            multiLine=self.multiline,
            ignoreLeadingWhiteSpace=self.separator != "\t",
            columnNameOfCorruptRecord=f"c{len(self.preamble[-1])}",
        ).selectExpr("*", "_metadata.file_name")

    def data_rows(self, batch: Batch) -> Batch:
        """Without titles, headers and empty rows."""
        import pyarrow.compute as pc

        width = len(self.preamble[-1])
        cells = [pc.utf8_trim(column.fill_null(""), " \t\xa0\ufeff") for column in batch.columns[:width]]
        keep = np.any([pc.binary_length(column).to_numpy() > 0 for column in cells], axis=0)
        for record in self.preamble:
            wanted = [*record, *[""] * width][:width]
            place = next((place for place, cell in enumerate(wanted) if cell.isascii() and cell), None)
            alike = keep if place is None else pc.ends_with(cells[place], wanted[place]).to_numpy(False)
            for row in np.flatnonzero(alike):
                keep[row] &= [tidy_cell(column[row].as_py()) for column in cells] != wanted
        batch = batch.filter(keep)
        for row in np.flatnonzero(batch[width].is_valid().to_numpy(False)):
            self._check_line(batch[width][row].as_py(), batch[width + 1][row].as_py())
        return batch

    def _check_line(self, line: str, file: str) -> None:
        where = f"The line '{' '.join(line.split())[:60]}' of {file}"
        if not self.multiline and line.count('"') % 2:
            raise InputError(f"{where} has a quotation mark with no pair, or a line break in a cell. Remove it.")
        cells, *more = [*csv.reader(io.StringIO(line.strip("\r\n"), None), delimiter=self.separator)] or [[]]
        if more:
            raise InputError(f"{where} ends unlike the first. Save the file with one kind of line ending.")
        if any(cell.strip() for cell in cells[len(self.preamble[-1]) :]):
            raise InputError(f"{where} has {len(cells)} cells, but the header has {len(self.preamble[-1])}.")

    def numbers(self, batch: Batch, name: str) -> Array:
        import pyarrow.compute as pc

        cells = batch[self.places[name]]
        has_points = self.decimal == "." or (self.decimal is None and self.separator != ";")
        if has_points and pc.all(pc.match_substring_regex(cells, _PLAIN_NUMBER)).as_py():
            return cells.cast("float64").to_numpy(False)
        return self._converted(batch, name, self._as_numbers, "numbers")

    def times(self, batch: Batch, name: str) -> Array:
        def as_seconds(texts: list[str]) -> Array:
            known, fits = self.dates[name], np.array([looks_like_date(text) for text in texts])
            seconds = np.full(len(texts), np.nan)
            if fits.any():
                found = as_times(known + [text for text, fit in zip(texts, fits, strict=True) if fit])[0]
                seconds[fits] = np.nan if np.isnan(found[: len(known)]).any() else found[len(known) :]
            return seconds

        return self._converted(batch, name, as_seconds, "dates that are written otherwise")

    def _as_numbers(self, texts: list[str]) -> Array:
        if self.decimal is not None:
            return as_numbers(texts, self.decimal)
        point, comma = as_numbers(texts, "."), as_numbers(texts, ",")
        for place in np.flatnonzero(np.abs(point - comma) > 0):
            if self.separator == ";" or "," in texts[place]:
                raise InputError(
                    f"In '{texts[place]}' the mark may be for decimals or thousands. Give the decimal mark."
                )
        return np.where(np.isnan(point), comma, point)

    def _converted(self, batch: Batch, name: str, convert: Callable[[list[str]], Array], kind: str) -> Array:
        codes, labels = distinct(batch[self.places[name]])
        present = np.flatnonzero([label.lower() not in MISSING_NUMBER for label in labels])
        values = np.full(len(labels), np.nan)
        if len(present):
            values[present] = convert([labels[place] for place in present])
        for stray in present[np.isnan(values[present])]:
            file = batch[batch.num_columns - 1][np.argmax(codes == stray)].as_py()
            raise InputError(
                f"'{name}' has '{labels[stray]}' in {file}, among {kind}. "
                "Correct it or leave it empty, or make the column categorical."
            )
        return values[codes]


def distinct(cells: Any) -> tuple[Array, list[str]]:
    """Each cell's number, and the tidied text of each number. A null is empty."""
    coded = cells.dictionary_encode(null_encoding="encode")
    return coded.indices.to_numpy(), [tidy_cell(text or "") for text in coded.dictionary.cast("string").to_pylist()]


def _decimal_mark(columns: list[list[str]]) -> str | None:
    """The mark of those columns that are numbers with one mark only."""
    shown = set()
    for labels in columns:
        present = [label for label in labels if label.lower() not in MISSING_NUMBER][:500]
        marks = [mark for mark in ".," if present and not np.isnan(as_numbers(present, mark)).any()]
        shown |= set(marks) if len(marks) == 1 else set()
    return shown.pop() if len(shown) == 1 else None


def _on_file(head: bytes, path: str, read: Callable[[Path], Any]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "head.csv")
        file.write_bytes(head)
        try:
            return read(file)
        except InputError as refusal:
            raise InputError(str(refusal).replace(str(file), path)) from None
