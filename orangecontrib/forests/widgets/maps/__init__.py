"""The Forest Maps category."""

from .. import WIDGET_HELP_PATH
from . import signals  # registers the summary of raster stacks

__all__ = ["WIDGET_HELP_PATH", "signals"]

NAME = "Forest Maps"
DESCRIPTION = "From points, polygons and rasters to a prediction map, and where to trust it."
ICON = "icons/category.svg"
BACKGROUND = "#B5DDE6"
PRIORITY = 5.5  # right after Forests: Orange's Unsupervised has 6
