"""The Forests category. Widgets are thin: settings, signals and plots."""

from pathlib import Path

NAME = "Forests"
DESCRIPTION = "Random forests and boosted trees: train, validate, explain and predict."
ICON = "icons/category.svg"
BACKGROUND = "#BFE3B0"
PRIORITY = 5

WIDGET_HELP_PATH = ((str(Path(__file__).parents[1] / "help" / "index.html"), ".//li/a"),)
