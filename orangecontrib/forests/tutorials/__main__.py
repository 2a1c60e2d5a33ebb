"""Open an example workflow on the canvas or, with no display, run it and print what it finds."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from . import EXAMPLES, FIRST_SHOWN


def print_findings(path: Path) -> int:
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    from AnyQt.QtWidgets import QApplication

    from ..widgets.common.base import ForestWidget
    from .headless import errors_of, finished_workflow

    _application = QApplication([])
    with finished_workflow(path) as widgets:
        for title, widget in widgets.items():
            if isinstance(widget, ForestWidget):
                print(f"=== {title} ===\n\n{widget.findings_as_text()}\n")
        errors = errors_of(widgets)
    print(*errors, sep="\n", file=sys.stderr)
    return int(bool(errors))


def main() -> int:
    names = ", ".join(path.stem for path in EXAMPLES)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workflow", nargs="?", default=FIRST_SHOWN.stem, help=f"an .ows file, or part of: {names}")
    parser.add_argument("--headless", action="store_true", help="print the results even if there is a display")
    options = parser.parse_args()
    path = Path(options.workflow)
    if not path.is_file():
        path = next((each for each in EXAMPLES if options.workflow in each.stem), path)
    if not path.is_file():
        parser.error(f"there is no workflow {path}. The examples are: {names}")
    has_display = sys.platform in ("win32", "darwin") or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if options.headless or not has_display or os.environ.get("QT_QPA_PLATFORM") == "offscreen":
        return print_findings(path)
    return subprocess.call([sys.executable, "-m", f"{__package__}.canvas", "--no-welcome", "--no-splash", str(path)])


if __name__ == "__main__":
    sys.exit(main())
