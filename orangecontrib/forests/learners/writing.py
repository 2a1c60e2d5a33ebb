"""Writing tables for spreadsheets, in which users' text must stay text."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from Orange.data import Table, Variable
from Orange.data.io import TabReader

from ..engine.errors import InputError, listed
from .files import PathLike, writing
from .matching import columns_of
from .reading import ORDER_KEY

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".tab")

_EXCEL_ROWS, _EXCEL_CHARACTERS = 1_048_575, 32_767
_FORMULA = re.compile(r"^(?=[-+=@].)(?![-+][\d.]+(e[-+]?\d+)?$)", re.DOTALL)


def check_table_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"Cannot write {path}: its name must end in one of {listed(TABLE_SUFFIXES)}.")


def write_table(table: Table, path: PathLike) -> None:
    check_table_name(path)
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx" and len(table) > _EXCEL_ROWS:
        raise InputError(
            f"Cannot write {path}: Excel holds {_EXCEL_ROWS:,} rows, and there are {len(table):,}. Use .csv."
        )
    with writing(path) as draft:
        if suffix == ".tab":
            TabReader.write_file(str(draft), table)
        elif suffix == ".xlsx":
            draft.write_bytes(_as_workbook(as_frame(table), path))
        else:
            as_frame(table, guarded=True).to_csv(draft, sep="\t" if suffix == ".tsv" else ",", index=False)


def _as_workbook(frame: pd.DataFrame, path: PathLike) -> bytes:
    for name, column in frame.select_dtypes(object).items():
        if len(rows := np.flatnonzero(column.map(len) > _EXCEL_CHARACTERS)):
            raise InputError(
                f"Cannot write {path}: an Excel cell holds {_EXCEL_CHARACTERS:,} characters, "
                f"and '{name}' has more in row {rows[0] + 1:,}. Use .csv."
            )
    content = io.BytesIO()
    with pd.ExcelWriter(content, "xlsxwriter", engine_kwargs={"options": {"in_memory": True}}) as book:
        # Left to itself, xlsxwriter makes formulas and links of some texts.
        book.book.add_worksheet("Sheet1").add_write_handler(
            str, lambda sheet, row, column, text, *style: sheet.write_string(row, column, text, *style) if text else 0
        )
        frame.to_excel(book, sheet_name="Sheet1", index=False)
    return content.getvalue()


def as_frame(table: Table, columns: Sequence[Variable] | None = None, guarded: bool = False) -> pd.DataFrame:
    """If `guarded`, text that a spreadsheet would run gets an apostrophe, which `read_table` removes."""

    def literal(text: str) -> str:
        return _FORMULA.sub("'", text) if guarded else text

    def cells(column: Variable) -> object:
        values = table.get_column(column)
        if column.is_string:
            return [literal(str(text)) for text in values]
        values = values.astype(np.float64)
        if column.is_discrete:
            return np.array([*map(literal, column.values), ""], object)[np.nan_to_num(values, nan=-1).astype(np.intp)]
        if column.is_time:
            return pd.to_datetime(values, unit="s")
        is_whole = (np.isnan(values) | ((np.abs(values) < 1e15) & (np.trunc(values) == values))).all()
        return pd.array(values, "Int64") if is_whole else values

    order = {name: place for place, name in enumerate(table.attributes.get(ORDER_KEY, ()))}
    columns = columns or sorted(columns_of(table.domain), key=lambda column: order.get(column.name, len(order)))
    return pd.DataFrame({literal(column.name): cells(column) for column in columns})
