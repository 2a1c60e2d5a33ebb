"""Orange's status bar reads the names of models, learners and listed variables as HTML. This keeps them text."""

from collections.abc import Callable, Iterable
from html import escape
from typing import Any

from Orange.base import Learner, Model
from Orange.widgets.widget import AttributeList
from orangewidget.utils.signals import PartialSummary, summarize


def keep_names_as_text() -> None:
    for kind in (Model, Learner):
        _escape_in_summary(kind, lambda named: [named])
    _escape_in_summary(AttributeList, lambda variables: variables[:3])  # it names no more


def _escape_in_summary(kind: type, named_in: Callable[[Any], Iterable[Any]]) -> None:
    original = summarize.dispatch(kind)

    def escaped(value: Any) -> PartialSummary:
        summary = original(value)
        for name in {str(getattr(each, "name", "")) for each in named_in(value)}:
            summary = summary._replace(details=summary.details.replace(name, escape(name, quote=False)))
        return summary

    summarize.register(kind, escaped)
