"""Every widget under the same abuse. Those of Spark are in tests/cluster."""

import tempfile
from functools import cache
from pathlib import Path

import pytest

from orangecontrib.forests import widgets
from orangecontrib.forests.geo import cold
from tests.faults.checks import Impatience
from tests.faults.scenes import WORK, Scene, widget_class
from tests.widgets.base import WidgetCase

FOLDERS = [tempfile.TemporaryDirectory(prefix="scene é ") for _ in range(2)]


@cache
def scenes():
    return [Scene(Path(folder.name), seed) for seed, folder in enumerate(FOLDERS)]


def test_no_widget_is_left_out():
    modules = {path.stem for path in Path(widgets.__file__).parent.rglob("ow*.py") if "spark" not in path.stem}
    assert modules == {name.rpartition(".")[2].lower() for name in WORK}


def case_for(name):
    class Case(Impatience, WidgetCase):
        kind, work, scenes = widget_class(name), WORK[name], property(lambda _: scenes())
        pytestmark = pytest.mark.skipif("Change" in name and not cold.is_installed(), reason="pyxccd is absent")

    return Case


globals().update({f"Test{name.rpartition('OW')[2]}": case_for(name) for name in WORK})
