"""Take the manual's pictures: each lesson's canvas, and each widget in the first example workflow that has it.

The Spark widgets are in no example, since those run without Java. Name `spark` to take theirs alone.
"""

import argparse
import os
import tempfile
from contextlib import chdir
from pathlib import Path

from AnyQt.QtCore import QMarginsF, QRectF, Qt
from AnyQt.QtGui import QImage, QPainter
from AnyQt.QtTest import QTest
from AnyQt.QtWidgets import QApplication
from Orange.data import Table
from orangecanvas import styles
from orangecanvas.canvas.scene import CanvasScene

from orangecontrib.forests.learners.writing import write_table
from orangecontrib.forests.tutorials import EXAMPLES, FIRST_SHOWN
from orangecontrib.forests.tutorials.headless import errors_of, finished_workflow, registry
from orangecontrib.forests.widgets.common.base import ForestWidget


def file_name(text: str) -> str:
    return f"{text.lower().replace(' ', '-')}.png"


def picture_of(widget: ForestWidget) -> QImage:
    widget.show()
    while getattr(widget, "task", None) is not None:
        QTest.qWait(100)
    widget.resize(widget.sizeHint())
    QTest.qWait(1000)  # maps are drawn on a thread
    picture = widget.grab().toImage()
    widget.hide()
    return picture


def canvas_of(workflow) -> QImage:
    scene = CanvasScene()
    scene.set_registry(registry())
    scene.set_node_animation_enabled(False)
    scene.set_scheme(workflow)
    scene.clearSelection()
    QTest.qWait(200)
    area = scene.itemsBoundingRect() + QMarginsF(10, 10, 10, 10)
    picture = QImage(area.size().toSize(), QImage.Format_RGB32)
    picture.fill(QApplication.palette().base().color())
    with QPainter(picture) as painter:
        painter.setRenderHints(QPainter.Antialiasing | QPainter.SmoothPixmapTransform)
        scene.render(painter, QRectF(picture.rect()), area)
    scene.clear_scene()
    return picture


def side_by_side(*pictures: QImage, height: int = 520) -> QImage:
    scaled = [each.scaledToHeight(height, Qt.SmoothTransformation) for each in pictures]
    whole, left = QImage(sum(each.width() for each in scaled), height, QImage.Format_RGB32), 0
    with QPainter(whole) as painter:
        for each in scaled:
            painter.drawImage(left, 0, each)
            left += each.width()
    return whole


def take_examples(paths: list[Path], out: Path, everything: bool) -> None:
    taken: dict[str, QImage] = {}
    for path in sorted(paths, key=lambda path: path != FIRST_SHOWN):
        with finished_workflow(path) as widgets:
            print(path.stem, *errors_of(widgets), sep="\n  ")
            for title, widget in widgets.items():
                name = f"{path.stem} {title}" if everything else widget.name
                if (everything or isinstance(widget, ForestWidget)) and name not in taken:
                    taken[name] = picture_of(widget)
            workflow = widget.signalManager.workflow()
            if everything or "lesson" in workflow.title:
                taken[path.stem] = canvas_of(workflow)
            if path == FIRST_SHOWN and not everything:
                taken["canvas"] = side_by_side(taken[path.stem], taken["Confusion Matrix"])
    for name, picture in taken.items():
        picture.save(str(out / file_name(name)))


def take_spark(out: Path) -> None:
    # Widgets read their saved settings when they are imported, so not before `main` has hidden those.
    from orangecontrib.forests.widgets.owsparkdata import OWSparkData
    from orangecontrib.forests.widgets.owsparkpredict import OWSparkPredict
    from orangecontrib.forests.widgets.owsparktrain import OWSparkTrain

    data, trainer, predictor = OWSparkData(), OWSparkTrain(), OWSparkPredict()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_table(Table("heart_disease"), Path("heart_disease.csv"))
        data.roles, data.categorical = {"diameter narrowing": "target"}, ["diameter narrowing"]
        data.path_edit.setText("heart_disease.csv")
        data.load()
        picture_of(data).save(str(out / file_name(data.name)))
        trainer.table = predictor.table = data.table
        trainer.handleNewSignals()
        picture_of(trainer).save(str(out / file_name(trainer.name)))
        predictor.model = trainer.trained.model
        predictor.path_edit.setText("predictions")
        predictor.write()
        picture_of(predictor).save(str(out / file_name(predictor.name)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of workflows' names, or spark")
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--all", action="store_true", help="every widget of every workflow, named after both")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "images")
    options = parser.parse_args()
    home = tempfile.TemporaryDirectory()  # so that no saved settings show
    os.environ |= {"QT_QPA_PLATFORM": "offscreen", "XDG_CONFIG_HOME": home.name, "XDG_DATA_HOME": home.name}
    application = QApplication([])
    application.setStyle("fusion")
    if options.dark:
        application.setPalette(styles.breeze_dark())
    out, parts = options.out.resolve(), options.only or [""]
    out.mkdir(parents=True, exist_ok=True)
    take_examples([path for path in EXAMPLES if any(part in path.stem for part in parts)], out, options.all)
    if not options.only or "spark" in options.only:
        take_spark(out)


if __name__ == "__main__":
    main()
