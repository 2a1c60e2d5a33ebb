"""Inputs that take any number of links, and how a raster stack shows in the status bar."""

from collections.abc import Callable
from html import escape
from typing import Any

from Orange.widgets.widget import MultiInput
from orangewidget.utils.signals import PartialSummary, summarize

from ...geo.stack import RasterStack


class Connected(list[Any]):
    """What each link has sent, in the order of the links."""

    @property
    def present(self) -> list[Any]:
        return [value for value in self if value is not None]

    @property
    def stack(self) -> RasterStack:
        """For links of rasters: all their bands."""
        return RasterStack(band for stack in self.present for band in stack)


def handlers(signal: MultiInput, name: str) -> tuple[Callable[..., None], ...]:
    """The methods `set_NAME`, `insert_NAME` and `remove_NAME`, which keep the widget's list NAME up to date."""

    def put(widget: Any, index: int, value: Any) -> None:
        getattr(widget, name)[index] = value

    def insert(widget: Any, index: int, value: Any) -> None:
        getattr(widget, name).insert(index, value)

    def remove(widget: Any, index: int) -> None:
        del getattr(widget, name)[index]

    put.__name__, insert.__name__, remove.__name__ = (f"{action}_{name}" for action in ("set", "insert", "remove"))
    return signal(put), signal.insert(insert), signal.remove(remove)


@summarize.register
def _summarize(stack: RasterStack) -> PartialSummary:
    names = escape(", ".join(stack.names[:20])) + ", …" * (len(stack) > 20)
    return PartialSummary(len(stack), f"<b>{len(stack):,} raster bands</b><br>{names}")
