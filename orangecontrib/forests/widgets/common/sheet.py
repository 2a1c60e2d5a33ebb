"""A table whose cells are text, tick boxes, entries or choices."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from AnyQt.QtCore import QAbstractTableModel, QModelIndex, Qt, QTimer, Signal
from AnyQt.QtGui import QColor
from AnyQt.QtWidgets import (
    QComboBox,
    QStyle,
    QStyledItemDelegate,
    QStyleOption,
    QStyleOptionViewItem,
    QTableView,
    QWidget,
)

from .views import tooltip


class Cell(NamedTuple):
    value: str | bool  # a bool is a tick box
    editable: bool = False
    options: Sequence[str] = ()  # to choose from, instead of typing
    tip: str = ""
    wrong: bool = False


def match_cell(source: str | None, options: Sequence[str]) -> Cell:
    """Where one of a model's variables comes from."""
    tip = "Click to choose another, such as another year's."
    return Cell("(not found)" if source is None else source, options=options, tip=tip, wrong=source is None)


class _Model(QAbstractTableModel):
    def __init__(self, sheet: "Sheet", headers: Sequence[str]) -> None:
        super().__init__(sheet)
        self.sheet, self.headers = sheet, headers

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.sheet.rows)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.headers)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.DisplayRole) -> Any:
        return self.headers[section] if role == Qt.DisplayRole and orientation == Qt.Horizontal else None

    def flags(self, index: QModelIndex) -> Any:
        cell, flags = self.sheet.cell(index), Qt.ItemIsEnabled | Qt.ItemIsSelectable
        if isinstance(cell.value, bool):
            return flags | Qt.ItemIsUserCheckable
        return flags | Qt.ItemIsEditable if cell.editable or cell.options else flags

    def data(self, index: QModelIndex, role: int = Qt.DisplayRole) -> Any:
        cell = self.sheet.cell(index)
        if role == Qt.ToolTipRole:
            return tooltip(cell.tip) if cell.tip else None
        if isinstance(cell.value, bool):
            return (Qt.Checked if cell.value else Qt.Unchecked) if role == Qt.CheckStateRole else None
        if role == Qt.ForegroundRole and cell.wrong:
            return QColor("#e0452c")
        return cell.value if role in (Qt.DisplayRole, Qt.EditRole) else None

    def setData(self, index: QModelIndex, value: Any, role: int = Qt.EditRole) -> bool:
        value = Qt.CheckState(value) == Qt.Checked if role == Qt.CheckStateRole else value
        if value != self.sheet.cell(index).value:
            self.sheet.edited.emit(index.row(), index.column(), value)
        return True


class _Delegate(QStyledItemDelegate):
    def paint(self, painter: Any, option: Any, index: QModelIndex) -> None:
        super().paint(painter, option, index)
        if isinstance(self.parent().cell(index).value, bool):  # Orange's dark theme hides an empty tick box
            ticked = QStyleOptionViewItem(option)
            self.initStyleOption(ticked, index)
            box = self.parent().style().subElementRect(QStyle.SE_ItemViewItemCheckIndicator, ticked, self.parent())
            painter.setPen(QColor(140, 140, 140))
            painter.drawRect(box.adjusted(0, 0, -1, -1))
        if self.parent().cell(index).options:
            arrow = QStyleOption()
            arrow.initFrom(self.parent())
            arrow.rect = option.rect.adjusted(option.rect.width() - 14, 5, -4, -5)
            self.parent().style().drawPrimitive(QStyle.PE_IndicatorArrowDown, arrow, painter)

    def createEditor(self, parent: QWidget, option: Any, index: QModelIndex) -> QWidget:
        cell = self.parent().cell(index)
        if not cell.options:
            return super().createEditor(parent, option, index)
        combo = QComboBox(parent)
        combo.addItems(cell.options)
        combo.setCurrentIndex(-1)  # or leaving a cell whose text is not on offer would choose the first
        combo.activated.connect(lambda: (self.commitData.emit(combo), self.closeEditor.emit(combo)))
        QTimer(combo, singleShot=True, timeout=combo.showPopup).start(0)
        return combo

    def setModelData(self, editor: QWidget, model: Any, index: QModelIndex) -> None:
        if not isinstance(editor, QComboBox):
            model.setData(index, editor.text())
        elif editor.currentIndex() >= 0:
            model.setData(index, editor.currentText())


class Sheet(QTableView):
    """It changes nothing itself: whoever gets `edited` shows the new rows."""

    edited = Signal(int, int, object)  # row, column, value

    def __init__(self, *headers: str) -> None:
        super().__init__(alternatingRowColors=True, showGrid=False, wordWrap=False, textElideMode=Qt.ElideMiddle)
        self.rows: list[list[Cell]] = []
        self.setModel(_Model(self, headers))
        self.setItemDelegate(_Delegate(self))
        self.setSelectionBehavior(QTableView.SelectRows)
        self.setSelectionMode(QTableView.SingleSelection)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignLeft | Qt.AlignVCenter)
        self.horizontalHeader().setResizeContentsPrecision(50)
        self.clicked.connect(lambda index: self.cell(index).options and self.edit(index))

    def cell(self, index: QModelIndex) -> Cell:
        return self.rows[index.row()][index.column()]

    def show_rows(self, rows: list[list[Cell]]) -> None:
        model = self.model()
        if len(rows) == len(self.rows):  # the selection and the scrolling stay
            self.rows = rows
            self.viewport().update()
        else:
            model.beginResetModel()
            self.rows = rows
            model.endResetModel()
        for column in range(model.columnCount() - 1):
            has_arrow = any(row[column].options for row in rows)
            wanted = max(
                self.sizeHintForColumn(column) + 8 + 16 * has_arrow, self.horizontalHeader().sectionSizeHint(column)
            )
            self.setColumnWidth(column, min(wanted, 230))
