"""What the Spark widgets share: a button that cancels their job, and how a table shows in the status bar."""

from AnyQt.QtWidgets import QWidget
from orangewidget.utils.signals import PartialSummary, summarize

from ...cluster import SparkTable
from .base import ForestWidget
from .controls import button


@summarize.register
def _summarize(table: SparkTable) -> PartialSummary:
    return PartialSummary(
        table.n_rows, f"<b>{table.n_rows:,} rows on Spark</b><br>{len(table.domain.attributes):,} predictors"
    )


class SparkWidget(ForestWidget, openclass=True):
    def add_cancel_button(self, box: QWidget) -> None:
        self.cancel_button = button(box, "Cancel", "Stop the job on the cluster.", self.cancel_job)
        self.cancel_button.setEnabled(False)
        self.processingStateChanged.connect(lambda state: self.cancel_button.setEnabled(bool(state)))

    def cancel_job(self) -> None:
        self.stop()
        self.tell(notes=["Cancelled."])
