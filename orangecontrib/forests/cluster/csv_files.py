"""CSV files on Spark. The add-on's own reader studies the first lines, and its rules then apply to every cell."""

import csv
import io
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from Orange.data import Domain

from ..engine.coding import Array
from ..engine.errors import InputError
from ..learners.cells import MISSING_NUMBER, as_numbers, as_times, looks_like_date, may_mark_thousands, numbered_dates
from ..learners.reading import decimal_mark, naming_file, typed_table
from ..learners.table_files import SUMMARY, TextTable, decoded, parse_text, tidy_cell
from .jobs import Frame

Batch: TypeAlias = Any  # pyarrow's RecordBatch

_PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


@dataclass(frozen=True)
class Dialect:
    head: TextTable | None  # the first file's first lines, which tasks do without
    separator: str
    encoding: str
    multiline: bool
    width: int  # of the header, in cells
    not_rows: list[list[str]]  # titles, the header, and the like
    places: dict[str, int]  # of the columns, by name
    decimal: str | None  # if the head shows it
    dates: dict[str, list[str]]  # from the head. They settle the order of day and month for every task.
    summaries: set[str]  # words such as "total" that are ordinary labels in the head

    @classmethod
    def of(cls, head: bytes, is_whole: bool, path: str, decimal: str | None) -> "Dialect":
        if b"\0" in head:
            raise InputError(f"Cannot read {path}: it is neither Parquet nor CSV in UTF-8. Save it as one of those.")
        head = head if is_whole else head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
        with naming_file(path):
            text, encoding = decoded(head)
            table = parse_text(text)
            _, lines = typed_table(table, needed=[], decimal=decimal)
        separator, columns = table.separator, table.columns
        records = list(csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=separator != "\t"))
        others = (tuple(map(tidy_cell, record)) for record in records[: lines[0] - 1])
        return cls(
            head=table,
            separator=separator,
            encoding="windows-1252" if encoding == "cp1252" else "UTF-8",
            multiline=any("\n" in cell for record in records for cell in record),
            width=len(records[table.header_line - 1]),
            not_rows=[list(record) for record in dict.fromkeys(others) if any(record)],
            places={column.name: column.position for column in columns},
            decimal=decimal or decimal_mark(table),
            dates={column.name: [*filter(looks_like_date, column.labels)] for column in columns},
            summaries={label for column in columns for label in column.labels if SUMMARY.fullmatch(label)},
        )

    def domain(
        self, path: str, as_text: Collection[str], needed: Collection[str], as_number: Collection[str]
    ) -> Domain:
        assert self.head is not None
        with naming_file(path):
            return typed_table(self.head, as_text, needed, self.decimal, as_number)[0].domain

    def frame(self, session: Any, path: str) -> Frame:
        """Every cell as text, then the whole line if it has another number of cells, then the file's name."""
        schema = ", ".join(f"c{number} string" for number in range(self.width + 1))
        return session.read.csv(
            path,
            schema,
            sep=self.separator,
            encoding=self.encoding,
            escape='"',
            multiLine=self.multiline,
            ignoreLeadingWhiteSpace=self.separator != "\t",
            columnNameOfCorruptRecord=f"c{self.width}",
        ).selectExpr("*", "_metadata.file_name")

    def data_rows(self, batch: Batch) -> Batch:
        """Without titles, headers and empty rows."""
        import pyarrow.compute as pc

        width = self.width
        cells = [pc.utf8_trim(column.fill_null(""), " \t\xa0\ufeff") for column in batch.columns[:width]]
        keep = np.any([pc.binary_length(column).to_numpy() > 0 for column in cells], axis=0)
        for record in self.not_rows:
            wanted = [*record, *[""] * width][:width]
            place = next((place for place, cell in enumerate(wanted) if cell.isascii() and cell), None)
            alike = keep if place is None else pc.ends_with(cells[place], wanted[place]).to_numpy(False)
            for row in np.flatnonzero(alike):
                keep[row] &= [tidy_cell(column[row].as_py()) for column in cells] != wanted
        batch = batch.filter(keep)
        for row in np.flatnonzero(batch[width].is_valid().to_numpy(False)):
            self._check_line(batch[width][row].as_py(), batch[width + 1][row].as_py())
        files = batch[width + 1].dictionary_encode().indices.to_numpy()
        for row in np.flatnonzero(np.diff(files, append=-1)):  # the last of each file
            self._check_last_row([tidy_cell(column[row].as_py() or "") for column in batch.columns])
        return batch

    def _check_last_row(self, cells: list[str]) -> None:
        first = next(filter(None, cells))
        if SUMMARY.fullmatch(first) and first not in self.summaries:
            raise InputError(f"The line '{first}' of {cells[-1]} sums up the other rows. Remove it.")

    def _check_line(self, line: str, file: str) -> None:
        where = f"The line '{' '.join(line.split())[:60]}' of {file}"
        if not self.multiline and line.count('"') % 2:
            raise InputError(f"{where} has a quotation mark with no pair, or a line break in a cell. Remove it.")
        cells, *more = [*csv.reader(io.StringIO(line.strip("\r\n"), None), delimiter=self.separator)] or [[]]
        if more:
            raise InputError(f"{where} ends unlike the first. Save the file with one kind of line ending.")
        if len(cells) == 1 and self.width > 2:
            raise InputError(f"{where} has one cell, but the header has {self.width}. Remove notes below the header.")
        if any(cell.strip() for cell in cells[self.width :]):
            raise InputError(f"{where} has {len(cells)} cells, but the header has {self.width}.")

    def numbers(self, batch: Batch, name: str) -> Array:
        import pyarrow.compute as pc

        cells = batch[self.places[name]]
        has_points = self.decimal == "." or (self.decimal is None and self.separator != ";")
        if has_points and pc.all(pc.match_substring_regex(cells, _PLAIN_NUMBER)).as_py():
            return cells.cast("float64").to_numpy(False)
        return self._converted(batch, name, self._as_numbers, "numbers")

    def times(self, batch: Batch, name: str) -> Array:
        if not self.dates[name]:
            return self._converted(batch, name, lambda texts: numbered_dates(self._as_numbers(texts)), "dates")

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
            if may_mark_thousands(texts[place], self.separator):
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
