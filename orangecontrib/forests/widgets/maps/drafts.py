"""The base of widgets whose result is a temporary file until it is saved.

So trying another setting never replaces a file that was saved.
"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from Orange.widgets import gui
from Orange.widgets.settings import Setting

from ...engine.errors import InputError, listed
from ..common.base import Job
from ..common.controls import button
from ..common.file_widgets import SavingWidget

Folder = TemporaryDirectory[str]


class DraftWidget(SavingWidget, openclass=True):
    """A subclass has a deferred `commit`, which calls `run_draft`."""

    auto_apply = Setting(True)

    def __init__(self) -> None:
        super().__init__()
        #: Holds the files of the last result.
        self.folder: Folder | None = None
        self.cancel_button = button(self.buttonsArea, "Cancel", "Stop the work.", self._cancel)
        self.cancel_button.setEnabled(False)
        gui.auto_apply(self.buttonsArea, self)

    def run_draft(self, make: Callable[[Path, Job], Any], show: Callable[[Any], object], again: bool = False) -> None:
        """`make` writes into a new folder, which then replaces the last one; or, `again`, into that."""
        kept = self.folder if again else None

        def work(job: Job) -> tuple[Any, Folder]:
            folder = kept or TemporaryDirectory(prefix="orange-map-", ignore_cleanup_errors=True)
            try:
                return make(Path(folder.name), job), folder
            except BaseException:
                if kept is None:
                    folder.cleanup()
                raise

        def done(outcome: tuple[Any, Folder]) -> None:
            if kept is None:
                self.discard_draft()
            result, self.folder = outcome
            self.cancel_button.setEnabled(False)
            show(result)

        self.run(work, done)
        self.cancel_button.setEnabled(True)

    def discard_draft(self) -> None:
        if self.folder is not None:
            self.folder.cleanup()
        self.folder = None

    def _cancel(self) -> None:
        self.stop()
        self.controls.auto_apply.setChecked(False)
        self.commit.deferred()  # so that Apply can be pressed

    def withdraw(self) -> None:
        self.cancel_button.setEnabled(False)
        super().withdraw()

    def onDeleteWidget(self) -> None:
        super().onDeleteWidget()
        self.discard_draft()

    def run_saving(self, copy: Callable[[Job], list[Path]] | None) -> None:
        """A failure leaves the result in place: it is still good, and may have taken long."""
        if copy is None or self.task is not None:
            self.Information.note("There is nothing to save yet.")
            return

        def work(job: Job) -> tuple[str, str]:
            try:
                return "", f"Saved {listed(each.name for each in copy(job))}."
            except InputError as error:
                return str(error), ""

        def show(outcome: tuple[str, str]) -> None:
            for message, text in zip((self.Error.data_error, self.Information.note), outcome, strict=True):
                message(text, shown=bool(text))

        self.run(work, show)
