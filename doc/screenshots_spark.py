"""Take the screenshots of the Spark widgets, which no example workflow has, since those run without Java.

python doc/screenshots_spark.py [--dark] [--out FOLDER]
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "images")
    options = parser.parse_args()
    out, folder = options.out.resolve(), tempfile.TemporaryDirectory()
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    os.environ["XDG_CONFIG_HOME"] = os.environ["XDG_DATA_HOME"] = folder.name

    from AnyQt.QtTest import QTest
    from AnyQt.QtWidgets import QApplication
    from orangecanvas import styles

    from benchmarks.data import DATA
    from orangecontrib.forests.widgets.owsparkdata import OWSparkData
    from orangecontrib.forests.widgets.owsparkpredict import OWSparkPredict
    from orangecontrib.forests.widgets.owsparktrain import OWSparkTrain

    application = QApplication([])
    application.setStyle("fusion")
    if options.dark:
        application.setPalette(styles.breeze_dark())
    shutil.copy(DATA / "tables" / "adult.csv.gz", folder.name)
    os.chdir(folder.name)

    def take(widget):
        widget.show()
        while widget.task is not None:
            QTest.qWait(100)
        widget.resize(widget.sizeHint())
        QTest.qWait(400)
        widget.grab().save(str(out / f"{widget.name.lower().replace(' ', '-')}.png"))

    data, trainer, predictor = OWSparkData(), OWSparkTrain(), OWSparkPredict()
    data.roles = {"income": "target"}
    data.path_edit.setText("adult.csv.gz")
    data.load()
    take(data)
    trainer.table = predictor.table = data.table
    trainer.handleNewSignals()
    take(trainer)
    predictor.model = trainer.trained.model
    predictor.path_edit.setText("predictions")
    predictor.write()
    take(predictor)


if __name__ == "__main__":
    main()
