"""Time each feature beside its peer. Run it on an otherwise idle Linux machine."""

import argparse
import multiprocessing
import os
import sys

from .parts import PARTS, run_part


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PART", help=f"some of: {', '.join(PARTS)}")
    parser.add_argument("--repeats", type=int, default=3)
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument(
        "--only", nargs="+", metavar="CASE", help="the tables or cases whose names contain one of these"
    )
    extent.add_argument("--write", action="store_true", help="put the tables into doc/performance*.md")
    options, failed = parser.parse_args(), []
    if unknown := set(options.names) - set(PARTS):
        parser.error(f"there is no part {', '.join(sorted(unknown))}")
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

    from orangecontrib.forests.engine.compiling import wait_until_compiled
    from orangecontrib.forests.engine.warmup import ENGINE
    from orangecontrib.forests.geo.warmup import MEASURING

    wait_until_compiled([*ENGINE, *MEASURING])
    # A process for each part, so that no peer's threads, patches or memory reach the next.
    for name in options.names or PARTS:
        child = multiprocessing.get_context("spawn").Process(target=run_part, args=(name, options))
        child.start()
        child.join()
        failed += [name] * bool(child.exitcode)
    if failed:
        print(f"\nFailed, and not written: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
