"""The Spark Data widget."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from weakref import WeakSet

from AnyQt.QtWidgets import QFileDialog, QLineEdit, QPlainTextEdit
from Orange.data import Table
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Output

from ..cluster import Connection, SparkTable, disconnect, open_source, open_table
from ..cluster.connection import LOCAL, parse_settings, settings_to_save, without_password
from ..cluster.jobs import in_background
from ..cluster.sources import LABEL, OTHER, Source
from ..cluster.table import default_predictors
from ..engine.errors import InputError
from ..engine.work import part
from .common.base import Findings, Job
from .common.controls import DECIMAL_MARKS, button, decimal_mark, number, switch
from .common.paths import Remembered, recall, remember
from .common.sheet import Cell, Sheet
from .common.spark_widget import SparkWidget
from .common.views import TextLabel, add, tooltip

PREDICTOR, TARGET, SKIP = ROLES = ("predictor", "target", "skip")

_open_widgets: WeakSet["OWSparkData"] = WeakSet()


class OWSparkData(SparkWidget):
    name = "Spark Data"
    description = "Open a Parquet or CSV table that stays on an Apache Spark cluster."
    icon = "icons/spark_data.svg"
    priority = 200
    keywords = "spark, cluster, parquet, hdfs, s3, big data, distributed"
    needs_kernels = ()
    preferred_size = (860, 540)

    class Outputs:
        table = Output("Spark Table", SparkTable)
        sample = Output("Sample", Table)
        connection = Output("Spark", Connection, auto_summary=False)

    master = Setting(LOCAL)
    is_custom = Setting(False)
    #: The custom settings, without any value that may be a secret. Those live only in the editor.
    saved_settings = Setting("")
    #: A remembered file, or a "url" that only Spark can resolve.
    location: Remembered = Setting({}, schema_only=True)
    decimal = Setting("Automatic", schema_only=True)
    #: By column, where they differ from the defaults.
    roles: dict[str, str] = Setting({}, schema_only=True)
    categorical: list[str] = Setting([], schema_only=True)
    n_sampled = Setting(1000)

    def __init__(self) -> None:
        super().__init__()
        _open_widgets.add(self)
        self.source: Source | None = None
        self.table: SparkTable | None = None

        box = gui.vBox(self.controlArea, "Cluster")
        self.master_edit = add(box, QLineEdit(self.master, placeholderText=LOCAL, minimumWidth=300))
        self.master_edit.setToolTip(
            tooltip(f"{LOCAL} is this computer. A cluster is spark://HOST:7077, yarn or k8s://URL.")
        )
        switch(box, self, "is_custom", "Custom Spark settings", "They override the automatic ones.", self._on_edited)
        self.settings_edit = add(
            box, QPlainTextEdit(self.saved_settings, placeholderText="spark.executor.memory=4g"), 1
        )
        self.settings_edit.setToolTip(
            tooltip("One a line. Values that may be secret are never saved; ${NAME} reads an environment variable.")
        )
        self.settings_edit.setMinimumHeight(60)

        box = gui.vBox(self.controlArea, "Data")
        path = self.location.get("url") or str(recall(self, self.location) or "")
        self.path_edit = add(box, QLineEdit(path, placeholderText="A file, a folder, or hdfs://…"))
        self.path_edit.setToolTip(tooltip("Parquet or CSV. Every worker of the cluster must be able to read it."))
        row = gui.hBox(box)
        button(row, "File…", "Choose one file.", lambda: self._browse(QFileDialog.getOpenFileName(self)[0]))
        button(
            row, "Folder…", "Choose a folder of files.", lambda: self._browse(QFileDialog.getExistingDirectory(self))
        )
        decimal_mark(box, self, self._on_edited)
        tip = "Random rows, sent as an ordinary table."
        number(box, self, "n_sampled", "Rows in the sample:", (1, 100_000), tip, self._on_columns_edited)
        row = gui.hBox(self.buttonsArea)
        button(row, "Load", "Connect, and read the table on the cluster.", self.load)
        self.add_cancel_button(row)

        self.label = add(self.mainArea, TextLabel())
        self.sheet = add(self.mainArea, Sheet("Column", "Type", "Role", "Values"), 1)
        self.sheet.edited.connect(self._on_cell)
        for edit in (self.master_edit, self.path_edit):
            edit.textChanged.connect(self._on_edited)
            edit.returnPressed.connect(self.load)
        self.settings_edit.textChanged.connect(self._on_edited)
        self._on_edited()
        # Settings can name programs to run and hosts to call, which opening somebody's workflow must not do.
        if "url" not in self.location and path and self.master.startswith("local") and not self.is_custom:
            self.load()

    def _browse(self, path: str) -> None:
        if path:
            self.path_edit.setText(path)
            self.load()

    def _on_edited(self) -> None:
        self.master = without_password(self.master_edit.text().strip()) or LOCAL
        self.saved_settings = settings_to_save(self.settings_edit.toPlainText())
        self.settings_edit.setEnabled(self.is_custom)
        self._remember_path()
        self.source = None
        self.stop()

    def _remember_path(self) -> None:
        path = self.path_edit.text().strip().strip('"')
        is_file = bool(path) and "://" not in path and (os.path.exists(path) or "path" in self.location)
        self.location = remember(self, Path(path)) if is_file else {"url": without_password(path)} if path else {}

    def workflowEnvChanged(self, key: str, value: Any, oldvalue: Any) -> None:
        self._remember_path()

    def _on_cell(self, row: int, column: int, value: str) -> None:
        name = str(self.sheet.rows[row][0].value)
        if column == 1:
            self.categorical = sorted({*self.categorical} - {name} | ({name} if value == LABEL else set()))
        else:
            kept = {each: role for each, role in self.roles.items() if not role == value == TARGET}
            self.roles = kept | {name: value}
        self._on_columns_edited()

    def _on_columns_edited(self) -> None:
        if (source := self.source) is not None:
            self._open(lambda _job: source)

    def load(self) -> None:
        self.source = None
        self.stop()
        try:
            settings = parse_settings(self.settings_edit.toPlainText()) if self.is_custom else {}
            connection = Connection(self.master_edit.text().strip() or LOCAL, settings)
        except InputError as refusal:
            self.Error.data_error(str(refusal))
            return
        path, decimal = self.path_edit.text(), DECIMAL_MARKS.get(self.decimal)
        if not path.strip():
            self.label.setText("With no data, only the connection is sent. Predict Map takes it.")
            self.Outputs.connection.send(connection)
            return

        self._open(lambda job: open_source(path, connection, decimal, part(job, 0, 0)))

    def _open(self, find_source: Callable[[Job], Source]) -> None:
        self.clear_results()
        self.label.setText("Connecting to Spark, and reading the table…")
        chosen, marked, size = self.roles, self.categorical, self.n_sampled

        def work(job: Job) -> tuple[SparkTable, Table]:
            job.status("Connecting…")
            source = find_source(job)
            job.meanwhile(self._on_source, source)  # so that a column which is refused below can be changed
            job.status("Reading…")
            roles = _roles_in(source, chosen)
            table = open_table(
                source,
                next((name for name, role in roles.items() if role == TARGET), None),
                columns=[name for name, role in roles.items() if role == PREDICTOR],
                categorical=[name for name in marked if name in roles],
                progress=part(job, 0, 0.6),
            )
            return table, table.sample(size, part(job, 0.6, 1))

        self.run(work, lambda found: self._show(*found))

    def _on_source(self, source: Source) -> None:
        self.source = source
        self._show_columns()

    def _show(self, table: SparkTable, sample: Table) -> None:
        self.table, remarks = table, table.remarks()
        self._show_columns()
        self.tell(remarks.warnings, remarks.notes)
        self.Outputs.table.send(table)
        self.Outputs.sample.send(sample)
        self.Outputs.connection.send(table.source.connection)

    def _show_columns(self) -> None:
        source, table, rows = self.source, self.table, []
        for name, role in ({} if source is None else _roles_in(source, self.roles)).items():
            assert source is not None
            kind = source.kinds[name]
            shown = LABEL if name in self.categorical else kind
            types = () if kind in (LABEL, OTHER) else (kind, LABEL)
            values = "" if table is None or name not in table.domain else table.describe(table.domain[name])
            roles = () if kind == OTHER else ROLES
            rows.append([Cell(name, tip=name), Cell(shown, options=types), Cell(role, options=roles), Cell(values)])
        self.sheet.show_rows(rows)
        if table is not None:
            target = table.domain.class_var
            wanted = "Set a column's role to target to train." if target is None else f"The target is {target.name}."
            self.label.setText(f"{table.n_rows:,} rows, {len(table.domain.attributes):,} predictors. {wanted}")
        else:
            self.label.setText(
                "Enter a path and press Load." if source is None else "Reading the table…" if self.task else ""
            )

    def clear_results(self) -> None:
        self.table = None
        self._show_columns()

    def findings(self) -> Findings:
        if self.table is None:
            return {}
        domain = self.table.domain
        facts = {
            "Master": self.master,
            "Settings": ", ".join(self.saved_settings.splitlines()) if self.is_custom else "Automatic",
            "Path": self.table.source.shown_path,
            "Rows": self.table.n_rows,
            "Target": ", ".join(variable.name for variable in domain.class_vars) or "None",
            "Predictors": ", ".join(variable.name for variable in domain.attributes),
        }
        return {"Data": facts}

    def onDeleteWidget(self) -> None:
        super().onDeleteWidget()
        _open_widgets.discard(self)
        if not _open_widgets:
            in_background(disconnect)


def _roles_in(source: Source, chosen: dict[str, str]) -> dict[str, str]:
    usual = set(default_predictors(source, None))
    return {name: chosen.get(name, PREDICTOR if name in usual else SKIP) for name in source.kinds}
