"""What the Spark widgets share: a button that cancels their job."""

from AnyQt.QtWidgets import QWidget

from .base import ForestWidget
from .controls import button


class SparkWidget(ForestWidget, openclass=True):
    def add_cancel_button(self, box: QWidget) -> None:
        self.cancel_button = button(box, "Cancel", "Stop the job on the cluster.", self.cancel_job)
        self.cancel_button.setEnabled(False)
        self.processingStateChanged.connect(lambda state: self.cancel_button.setEnabled(bool(state)))

    def cancel_job(self) -> None:
        self.stop()
        self.tell(notes=["Cancelled."])
