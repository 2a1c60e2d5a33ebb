"""The base of widgets whose result is a temporary file until it is saved."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ...engine.errors import InputError, listed
from ..common.base import Job
from .saving import SavingWidget


@contextmanager
def draft_folder() -> Iterator[TemporaryDirectory[str]]:
    """A folder that outlives the block, unless the block fails."""
    folder = TemporaryDirectory(prefix="orange-map-", ignore_cleanup_errors=True)
    try:
        yield folder
    except BaseException:
        folder.cleanup()
        raise


class DraftWidget(SavingWidget, openclass=True):  # type: ignore[call-arg]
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
