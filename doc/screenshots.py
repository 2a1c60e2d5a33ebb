"""Take the manual's screenshots: each of our widgets, in the first example workflow that has it.

python doc/screenshots.py [--dark] [--out FOLDER] [--all] [PART OF A WORKFLOW'S NAME ...]
"""

import argparse
import os
import tempfile
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workflows", nargs="*")
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--all", action="store_true", help="every widget of every workflow, named after both")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "images")
    options = parser.parse_args()
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    os.environ["XDG_CONFIG_HOME"] = os.environ["XDG_DATA_HOME"] = tempfile.mkdtemp()

    from AnyQt.QtTest import QTest
    from AnyQt.QtWidgets import QApplication
    from orangecanvas import styles

    from orangecontrib.forests.tutorials import EXAMPLES
    from orangecontrib.forests.tutorials.headless import errors_of, finished_workflow
    from orangecontrib.forests.widgets.common.base import ForestWidget

    application = QApplication([])
    application.setStyle("fusion")
    if options.dark:
        application.setPalette(styles.breeze_dark())
    options.out.mkdir(parents=True, exist_ok=True)
    taken = set()
    for path in EXAMPLES:
        if options.workflows and not any(part in path.stem for part in options.workflows):
            continue
        with finished_workflow(path) as widgets:
            print(path.stem, *errors_of(widgets), sep="\n  ")
            for title, widget in widgets.items():
                name = (f"{path.stem} {title}" if options.all else widget.name).lower().replace(" ", "-")
                if (options.all or isinstance(widget, ForestWidget)) and name not in taken:
                    taken.add(name)
                    widget.show()
                    widget.resize(widget.sizeHint())
                    QTest.qWait(400)
                    widget.grab().save(str(options.out / f"{name}.png"))
                    widget.hide()


if __name__ == "__main__":
    main()
