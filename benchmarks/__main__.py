"""Time each feature beside its peer. Run it on an otherwise idle machine."""

import argparse
import importlib
import os
import pkgutil
import platform
from pathlib import Path

from . import harness

# Any module here with a `run()` is a benchmark.
NAMES = [
    m.name
    for m in pkgutil.iter_modules([str(Path(__file__).parent)])
    if "\ndef run(" in Path(__file__).with_name(f"{m.name}.py").read_text("utf-8") and m.name != "__main__"
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(NAMES)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", metavar="CASE", help="tables or cases to keep")
    options = parser.parse_args()
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    harness.OPTIONS.repeats, harness.OPTIONS.only = options.repeats, options.only
    print(f"{platform.machine()}, {os.cpu_count()} cores, {harness.THREADS} threads, median of {options.repeats}")
    for name in options.names or NAMES:
        importlib.import_module(f"{__package__}.{name}").run()


main()
