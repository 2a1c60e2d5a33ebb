"""An editable table of which column stands for each of a model's variables."""

from collections.abc import Mapping, Sequence
from typing import Any

from AnyQt.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from AnyQt.QtGui import QColor
from AnyQt.QtWidgets import QComboBox, QHeaderView, QStyledItemDelegate, QTableView, QWidget

_NONE = "(choose)"


class _Matches(QAbstractTableModel):
    edited = Signal(str, str)

    def __init__(self, headings: tuple[str, str], parent: QWidget) -> None:
        super().__init__(parent)
        self._headings = headings
        self.rows: list[tuple[str, str | None]] = []
        self.options: list[str] = []

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return 2

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.DisplayRole) -> Any:
        return self._headings[section] if role == Qt.DisplayRole and orientation == Qt.Horizontal else None

    def flags(self, index: QModelIndex) -> Any:
        return Qt.ItemIsEnabled | Qt.ItemIsEditable if index.column() else Qt.ItemIsEnabled

    def data(self, index: QModelIndex, role: int = Qt.DisplayRole) -> Any:
        text = self.rows[index.row()][index.column()]
        if role == Qt.BackgroundRole and text is None:
            return QColor(232, 80, 30, 90)
        return (_NONE if text is None else text) if role in (Qt.DisplayRole, Qt.EditRole) else None

    def setData(self, index: QModelIndex, value: str, role: int = Qt.EditRole) -> bool:
        name, old = self.rows[index.row()]
        if value != old and value in self.options:
            self.rows[index.row()] = name, value
            self.dataChanged.emit(index, index)
            self.edited.emit(name, value)
        return True


class _Chooser(QStyledItemDelegate):
    def createEditor(self, parent: QWidget, _option: Any, index: QModelIndex) -> QComboBox:
        combo = QComboBox(parent, placeholderText=_NONE)
        combo.addItems(index.model().options)
        combo.activated.connect(lambda: (self.commitData.emit(combo), self.closeEditor.emit(combo)))
        return combo


class MatchTable(QTableView):
    #: The model's variable, and the column that the user chose for it.
    edited = Signal(str, str)

    def __init__(self, offered: str = "Data's column") -> None:
        super().__init__(wordWrap=False, toolTip="Click on the right to choose what stands for a variable.")
        self._matches = _Matches(("Model's variable", offered), self)
        self._matches.edited.connect(self.edited)
        self.setModel(self._matches)
        self.setItemDelegateForColumn(1, _Chooser(self))
        self.setEditTriggers(QTableView.AllEditTriggers)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.Stretch)
        self.setMinimumWidth(290)

    def show_matches(self, matches: Mapping[str, str | None], options: Sequence[str]) -> None:
        """Those without a match come first."""
        self._matches.beginResetModel()
        self._matches.rows = sorted(matches.items(), key=lambda match: match[1] is not None)
        self._matches.options = list(options)
        self._matches.endResetModel()
