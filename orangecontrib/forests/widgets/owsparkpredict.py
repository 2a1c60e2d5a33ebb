"""The Spark Predict widget."""

from AnyQt.QtWidgets import QFileDialog, QLineEdit
from Orange.base import Model
from Orange.data import Table
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Input, Output

from ..analysis.thresholds import has_two_classes
from ..cluster import SparkTable, Written, predict_to_parquet
from ..cluster.connection import without_password
from .common.base import Findings, Job
from .common.controls import button, interval, switch, threshold
from .common.spark_widget import SparkWidget
from .common.views import TextLabel, add, tooltip


class OWSparkPredict(SparkWidget):
    name = "Spark Predict"
    description = "Predict every row of a table on the cluster, and write the result as Parquet."
    icon = "icons/spark_predict.svg"
    priority = 220
    keywords = "spark, cluster, predict, score, parquet, big data, distributed"
    want_main_area = resizing_enabled = False

    class Inputs:
        table = Input("Spark Table", SparkTable)
        model = Input("Model", Model)

    class Outputs:
        first_rows = Output("First Rows", Table)

    path = Setting("", schema_only=True)
    probabilities = Setting(False)
    with_interval = Setting(False)
    level = Setting(90.0)
    threshold = Setting(0.0, schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.table: SparkTable | None = None
        self.model: Model | None = None
        self.written: Written | None = None

        row = gui.hBox(self.controlArea, "Folder to write")
        self.path_edit = add(
            row, QLineEdit(self.path, placeholderText="A new folder, or hdfs://…", minimumWidth=300), 1
        )
        self.path_edit.setToolTip(
            tooltip("Every worker must be able to write to it. Only earlier predictions are replaced.")
        )
        self.path_edit.textChanged.connect(self.handleNewSignals)
        button(row, "Browse…", "Name a new folder.", self._browse)
        box = gui.vBox(self.controlArea, "Add")
        tip = "Otherwise only the predicted class's."
        switch(box, self, "probabilities", "Probabilities of all classes", tip, self.handleNewSignals)
        self.interval_box = interval(box, self, "with_interval", "level", self.handleNewSignals)
        threshold(gui.vBox(self.controlArea, "Two classes"), self, self.handleNewSignals)
        self.label = add(self.controlArea, TextLabel())
        self.label.setMinimumHeight(3 * self.fontMetrics().height())
        self.write_button = button(
            self.buttonsArea, "Write", "Predict on the cluster, and write the folder.", self.write
        )
        self.add_cancel_button(self.buttonsArea)
        self.handleNewSignals()

    def _browse(self) -> None:
        start = self.path or "predictions.parquet"
        if path := QFileDialog.getSaveFileName(
            self, "Folder to write", start, options=QFileDialog.DontConfirmOverwrite
        )[0]:
            self.path_edit.setText(path)

    def handleNewSignals(self) -> None:
        self.path = without_password(self.path_edit.text().strip())
        targets = () if self.model is None else self.model.domain.class_vars
        self.controls.probabilities.setEnabled(not targets or any(target.is_discrete for target in targets))
        self.interval_box.setEnabled(not any(target.is_discrete for target in targets))
        self.controls.threshold.setEnabled(self.model is None or has_two_classes(self.model))
        self.write_button.setEnabled(self.table is not None and self.model is not None and bool(self.path))
        self.stop()

    def write(self) -> None:
        table, model, path, probabilities = self.table, self.model, self.path_edit.text(), self.probabilities
        if table is None or model is None:
            return
        level = self.level / 100 if self.with_interval and self.interval_box.isEnabled() else None
        cut = self.threshold if self.threshold and has_two_classes(model) else None
        self.label.clear()

        def work(job: Job) -> Written:
            job.status("Predicting on Spark…")
            return predict_to_parquet(
                model, table, path, probabilities=probabilities, interval=level, threshold=cut, progress=job
            )

        self.run(work, self._show)

    def _show(self, written: Written) -> None:
        self.written = written
        self.label.setText(f"Wrote {written.n_rows:,} rows. {' '.join(written.notes)}")
        self.tell(written.warnings)
        self.Outputs.first_rows.send(written.first_rows)

    def clear_results(self) -> None:
        self.written = None
        is_connected = self.table is not None and self.model is not None
        self.label.setText("Name a folder and press Write." if is_connected else "Connect Spark Data and a model.")

    def findings(self) -> Findings:
        written = self.written
        return {} if written is None else {"Predictions": {"Folder": written.path, "Rows": written.n_rows}}
