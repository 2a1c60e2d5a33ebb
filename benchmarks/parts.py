"""Running one part of the benchmark, and putting its tables into the performance pages."""

import importlib
import os
import platform
import re
import sys
import time
from argparse import Namespace
from pathlib import Path

from . import harness

#: Each is a module here with a `run()`, and a block in one of the performance pages.
PARTS = (
    *("forest", "learner", "boosting", "accuracy", "analysis", "shapes", "scaling"),
    *("widgets", "command_line", "start", "explain", "maps", "imagery", "spark"),
)
DOC = Path(__file__).parents[1] / "doc"

#: By module, the distributions whose versions are stated if a part has used them.
_LIBRARIES = {
    "numba": "numba",
    "sklearn": "scikit-learn",
    "xgboost": "xgboost",
    "sklearnex": "scikit-learn-intelex",
    "ydf": "ydf",
    "quantile_forest": "quantile-forest",
    "shap": "shap",
    "rasterio": "rasterio",
    "skimage": "scikit-image",
    "pyxccd": "pyxccd",
    "pyspark": "pyspark",
}


def run_part(name: str, options: Namespace) -> None:
    harness.OPTIONS.repeats, harness.OPTIONS.only, start = options.repeats, options.only, time.monotonic()
    print(f"\n## {name}", flush=True)
    harness.load_kernels()
    importlib.import_module(f"{__package__}.{name}").run()
    harness.say(f"\n`python -m benchmarks {name}` took {time.monotonic() - start:.0f} s on {_machine()}.")
    if options.write:
        write_block(name, "\n".join(harness.PRINTED))


def _machine() -> str:
    from importlib.metadata import version

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    used = ", ".join(f"{name} {version(name)}" for module, name in _LIBRARIES.items() if module in sys.modules)
    processor = model[1] if model else platform.machine()
    return f"{os.cpu_count()} cores of {processor}, with Python {platform.python_version()}, {used}"


def write_block(name: str, text: str, folder: Path = DOC) -> None:
    """Replace what stands between the part's markers."""
    opening, closing = f"<!-- benchmark {name} -->", "<!-- end -->"
    (page,) = (each for each in folder.glob("performance*.md") if opening in each.read_text("utf-8"))
    before, rest = page.read_text("utf-8").split(opening)
    page.write_text(f"{before}{opening}\n{text}\n\n{rest[rest.index(closing) :]}", "utf-8")
