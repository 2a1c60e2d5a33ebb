"""The Forests category. Widgets are thin: settings, signals and plots."""

import gc
import sys
from pathlib import Path

# A full garbage collection stops every thread while it visits every object, and Orange's modules alone hold a
# quarter of a million: a stall of 0.2 to 0.4 s. Orange imports this as it starts, before there is any workflow, so
# what exists now lives for good, and later collections can skip it.
gc.freeze()
# One drawing calls Python dozens of times, and each call waits this long for a task that is running Python too.
sys.setswitchinterval(0.0005)

NAME = "Forests"
DESCRIPTION = "Random forests and boosted trees: train, validate, explain and predict."
ICON = "icons/category.svg"
BACKGROUND = "#BFE3B0"
PRIORITY = 5

WIDGET_HELP_PATH = ((str(Path(__file__).parents[1] / "help" / "index.html"), ".//li/a"),)
