"""An input with no handler of its own is kept in the widget's attribute of the same name."""

from collections.abc import Callable
from typing import Any

from Orange.widgets.widget import Input, MultiInput
from orangewidget.utils import getmembers


def bind_inputs(widget_class: Any) -> None:
    for name, signal in getmembers(getattr(widget_class, "Inputs", None), Input):
        if not signal.handler:
            for action, (bind, handler) in _handlers(signal, name).items():
                handler.__name__ = f"{action}_{name}"  # Orange finds handlers by name
                setattr(widget_class, handler.__name__, bind(handler))


def _handlers(signal: Input, name: str) -> dict[str, tuple[Callable[..., Any], Callable[..., None]]]:
    """For an input with any number of links, the attribute is a list with an item for each."""
    if not isinstance(signal, MultiInput):
        return {"set": (signal, lambda widget, value: setattr(widget, name, value))}
    return {
        "set": (signal, lambda widget, index, value: getattr(widget, name).__setitem__(index, value)),
        "insert": (signal.insert, lambda widget, index, value: getattr(widget, name).insert(index, value)),
        "remove": (signal.remove, lambda widget, index: getattr(widget, name).pop(index)),
    }
