import subprocess
import sys

import pytest

from orangecontrib.forests.engine.compiling import Stage, is_compiled, wait_until_compiled
from orangecontrib.forests.engine.work import Cancelled

_UNEXERCISED = """
import importlib, pkgutil, scipy.sparse
from numba.core.dispatcher import Dispatcher
from orangecontrib.forests.engine.jit import Deferred
from orangecontrib.forests import engine, geo
from orangecontrib.forests.engine.warmup import ENGINE
from orangecontrib.forests.geo.warmup import MEASURING
for stage in (*ENGINE, *MEASURING):
    stage.exercise()
x = scipy.sparse.random(99, 99, 0.02, "csr", random_state=0)
engine.ForestRegressor(1).fit(x, range(99)).predict(x)
for package in (engine, geo):
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        for name, kernel in vars(importlib.import_module(found.name)).items():
            made = kernel.made if isinstance(kernel, Deferred) else None
            if isinstance(made, Dispatcher) and (made.stats.cache_misses or not made.signatures):
                print(found.name, name)
"""


def test_the_stages_have_left_every_kernel_in_the_cache():
    assert subprocess.check_output([sys.executable, "-c", _UNEXERCISED], text=True) == ""


def test_finding_the_widgets_imports_no_heavy_library():
    script = """
import importlib, pkgutil, sys
from orangecontrib.forests import widgets
for found in pkgutil.walk_packages(widgets.__path__, f"{widgets.__name__}."):
    importlib.import_module(found.name)
print(*{"numba", "llvmlite", "rasterio", "pyogrio", "pyproj", "skimage", "pyspark", "pyxccd"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_threads_that_all_need_numba_first_do_not_break_its_import():
    script = """
from concurrent.futures import ThreadPoolExecutor
from orangecontrib.forests.engine import warmup
with ThreadPoolExecutor(6) as pool:
    for started in [pool.submit(work) for work in [lambda: warmup.ENGINE[0].marker, warmup.growing] * 3]:
        started.result()
"""
    subprocess.check_call([sys.executable, "-c", script])


@pytest.fixture
def steps(tmp_path, monkeypatch):
    (tmp_path / "steps.py").write_text(
        "import pathlib, time\nlog = pathlib.Path(__file__).with_suffix('.log')\n"
        "def first(): time.sleep(0.2); log.write_text('first')\n"
        "def second(): log.write_text(log.read_text() + ' second')\n"
        "def broken(): raise ValueError\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "steps", raising=False)
    monkeypatch.setattr(Stage, "marker", property(lambda stage: tmp_path / stage.exercise.__name__))
    return __import__("steps")


def test_stages_run_in_order_and_go_on_when_a_wait_is_cancelled(steps):
    def cancel(_share):
        raise Cancelled

    stages = [Stage(steps.second, after=(Stage(steps.first),))]
    with pytest.raises(Cancelled):
        wait_until_compiled(stages, cancel)
    wait_until_compiled(stages)
    assert is_compiled(stages)
    assert steps.log.read_text() == "first second"


def test_a_failed_stage_holds_nobody_up(steps):
    wait_until_compiled([stage := Stage(steps.broken)])
    assert not is_compiled([stage])
