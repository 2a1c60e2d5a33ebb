"""The combo box for the class whose probability is explained."""

from collections.abc import Callable

from AnyQt.QtWidgets import QComboBox
from Orange.base import Model

from ...analysis.subject import choices_of, output_of
from .controls import fill_combo
from .views import tooltip


class ClassChoice(QComboBox):
    def __init__(self, on_choice: Callable[[str], object]) -> None:
        super().__init__(toolTip=tooltip("The class whose probability is explained or, of several, the target."))
        self.setPlaceholderText("No classes")
        self.textActivated.connect(on_choice)

    def offer(self, model: Model | None, wanted: str) -> None:
        """A wanted class that the model does not have was meant for another."""
        classes = choices_of(model)
        fill_combo(self, classes, output_of(model, wanted if wanted in classes else None) if classes else -1)
        self.setEnabled(bool(classes))

    @property
    def chosen(self) -> str | None:
        return self.currentText() if self.count() else None
