"""What an input with any number of links holds, and how a raster stack shows in the status bar."""

from html import escape
from typing import Any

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


def all_sent(*inputs: Connected) -> bool:
    """There are links, and each has sent something. Without one of them a result would be a wrong one."""
    links = [link for each in inputs for link in each]
    return bool(links) and all(link is not None for link in links)


@summarize.register
def _summarize(stack: RasterStack) -> PartialSummary:
    names = escape(", ".join(stack.names[:20])) + ", …" * (len(stack) > 20)
    return PartialSummary(len(stack), f"<b>{len(stack):,} raster bands</b><br>{names}")
