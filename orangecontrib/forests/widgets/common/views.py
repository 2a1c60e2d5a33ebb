"""Showing text and small tables. Users' text is never read as markup."""

from collections.abc import Mapping
from html import escape
from typing import Any

import pandas as pd
from AnyQt.QtCore import QAbstractTableModel, QModelIndex, Qt
from AnyQt.QtWidgets import QHeaderView, QLabel, QSizePolicy, QTableView, QWidget

from ...analysis.frames import as_text
from .glossary import meaning_of

_LONG_TEXT = 14  # letters, which may not fit in a cell


def tooltip(text: str) -> str:
    """Plain text as a tooltip that wraps."""
    return f"<qt>{escape(text)}</qt>".replace("\n", "<br>")


def add(parent: QWidget, widget: Any, stretch: int = 0) -> Any:
    parent.layout().addWidget(widget, stretch)
    return widget


class TextLabel(QLabel):
    def __init__(self, text: str = "") -> None:
        super().__init__(text, wordWrap=True, textFormat=Qt.PlainText)
        self.setTextInteractionFlags(Qt.TextSelectableByMouse)
        self.setMinimumWidth(1)


class _FrameModel(QAbstractTableModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.show(pd.DataFrame())

    def show(self, frame: pd.DataFrame) -> None:
        self.beginResetModel()
        self.frame = frame.reset_index(allow_duplicates=True) if frame.index.name else frame
        self._fractional: dict[int, bool] = {}  # by column, once it is shown
        self.endResetModel()

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return self.frame.shape[0]

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return self.frame.shape[1]

    def data(self, index: QModelIndex, role: int = Qt.DisplayRole) -> Any:
        if role not in (Qt.DisplayRole, Qt.TextAlignmentRole, Qt.ToolTipRole):
            return None
        value = self.frame.iat[index.row(), index.column()]
        if role == Qt.TextAlignmentRole:
            return _alignment(value)
        if role == Qt.DisplayRole:
            return _spaced(value, index.column()) if isinstance(value, str) else self._number(value, index)
        is_measure = self.frame.columns[index.column()] == "Measure"
        text = meaning_of(value) if is_measure else value if len(str(value)) > _LONG_TEXT else None
        return tooltip(str(text)) if text else None

    def _number(self, value: Any, index: QModelIndex) -> str:
        if (place := index.column()) not in self._fractional:
            column = self.frame.iloc[:, place]
            self._fractional[place] = column.dtype.kind == "f" and bool((column % 1 > 0).any())
        is_count = str(self.frame.iat[index.row(), 0]) == "Rows"
        return as_text(value, self._fractional[place] and not is_count)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.DisplayRole) -> Any:
        if orientation != Qt.Horizontal:
            return None
        heading = str(self.frame.columns[section])
        first = self.frame.iat[0, section] if len(self.frame) else ""
        if role == Qt.DisplayRole:
            return _spaced(heading, section) if isinstance(first, str) else heading
        if role == Qt.ToolTipRole and (meaning := meaning_of(heading)):
            return tooltip(meaning)
        return _alignment(first) if role == Qt.TextAlignmentRole else None


def _alignment(value: Any) -> Any:
    return (Qt.AlignLeft if isinstance(value, str) else Qt.AlignRight) | Qt.AlignVCenter


def _spaced(text: str, column: int) -> str:
    """Apart from a number that ends the column before."""
    return f"  {text}" if column else text


class FrameView(QTableView):
    """A read-only table. With `most_rows` it is only as tall as its rows, up to that many."""

    def __init__(self, most_rows: int | None = None) -> None:
        super().__init__(alternatingRowColors=True, showGrid=False, wordWrap=False)
        self._most_rows, self._model = most_rows, _FrameModel(self)
        self.setModel(self._model)
        self.setSelectionBehavior(QTableView.SelectRows)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(1)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.horizontalHeader().setResizeContentsPrecision(20)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setMaximumSectionSize(420)
        self.setSizePolicy(QSizePolicy.Expanding, QSizePolicy.Expanding)
        self.show_frame(None)

    @property
    def frame(self) -> pd.DataFrame:
        return self._model.frame

    def show_frame(self, frame: pd.DataFrame | None) -> None:
        self._model.show(pd.DataFrame() if frame is None else frame)
        self.horizontalHeader().resizeSections(QHeaderView.ResizeToContents)
        for column in range(min(self.frame.shape[1], 100)):
            self.setColumnWidth(column, self.columnWidth(column) + 10)
        self._fit_height()

    def show_facts(self, facts: Mapping[str, Any]) -> None:
        self.show_frame(pd.DataFrame({"": list(facts), " ": [as_text(value) for value in facts.values()]}))
        self.horizontalHeader().hide()
        self.horizontalHeader().setSectionResizeMode(1, QHeaderView.Stretch)

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self._fit_height()

    def _fit_height(self) -> None:
        if self._most_rows is not None:
            rows = min(len(self.frame), self._most_rows) * self.verticalHeader().defaultSectionSize()
            scrolls = self.horizontalHeader().length() > self.viewport().width()
            bar = self.horizontalScrollBar().sizeHint().height() if scrolls else 0
            self.setFixedHeight(rows + bar + self.horizontalHeader().sizeHint().height() + 2 * self.frameWidth())
