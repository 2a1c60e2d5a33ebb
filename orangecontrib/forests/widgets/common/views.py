"""Showing text and small tables. Users' text is never read as markup."""

from collections.abc import Mapping
from html import escape
from typing import Any

import pandas as pd
from AnyQt.QtCore import QAbstractTableModel, QModelIndex, Qt
from AnyQt.QtWidgets import QHeaderView, QLabel, QSizePolicy, QTableView, QWidget

from ...analysis.frames import as_text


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
        self.frame = pd.DataFrame()

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return self.frame.shape[0]

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return self.frame.shape[1]

    def data(self, index: QModelIndex, role: int = Qt.DisplayRole) -> Any:
        if role not in (Qt.DisplayRole, Qt.TextAlignmentRole):
            return None
        value = self.frame.iat[index.row(), index.column()]
        if role == Qt.DisplayRole:
            return f"  {value}" if isinstance(value, str) and index.column() else as_text(value)
        return (Qt.AlignLeft if isinstance(value, str) else Qt.AlignRight) | Qt.AlignVCenter

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.DisplayRole) -> Any:
        return str(self.frame.columns[section]) if role == Qt.DisplayRole and orientation == Qt.Horizontal else None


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
        frame = pd.DataFrame() if frame is None else frame
        self._model.beginResetModel()
        self._model.frame = frame.reset_index(allow_duplicates=True) if frame.index.name else frame
        self._model.endResetModel()
        self.horizontalHeader().resizeSections(QHeaderView.ResizeToContents)
        for column in range(min(self.frame.shape[1], 100)):
            self.setColumnWidth(column, self.columnWidth(column) + 10)
        self._fit_height()

    def show_facts(self, facts: Mapping[str, Any]) -> None:
        self.show_frame(pd.DataFrame({"": list(facts), " ": [as_text(value) for value in facts.values()]}))
        self.horizontalHeader().hide()
        self.horizontalHeader().setStretchLastSection(True)

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self._fit_height()

    def _fit_height(self) -> None:
        if self._most_rows is not None:
            rows = min(len(self.frame), self._most_rows) * self.verticalHeader().defaultSectionSize()
            scrolls = self.horizontalHeader().length() > self.viewport().width()
            bar = self.horizontalScrollBar().sizeHint().height() if scrolls else 0
            self.setFixedHeight(rows + bar + self.horizontalHeader().sizeHint().height() + 2 * self.frameWidth())
