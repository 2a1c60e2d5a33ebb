"""A map to pan and zoom. Cells are read, and features drawn, on a thread of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyqtgraph as pg
from AnyQt.QtCore import QPointF, QTimer, Signal
from AnyQt.QtGui import QImage, QTransform
from Orange.data import Table

from ...engine.coding import Array
from ...engine.work import Progress
from ...geo.crs import Bounds, Crs, bounds_of, in_degrees
from ...geo.display import Picture, screen_grid
from ...geo.features import shapes_of
from ...geo.grid import Grid
from ...geo.stack import Band
from ..common.plots import Plot
from .latest import LatestTask
from .legend import Legend
from .overlay import Overlay

RAMPS = {"Viridis": "viridis", "Magma": "magma", "Blue to red": "CET-D1", "Terrain": "CET-L10", "Grey": "CET-L1"}


@dataclass(frozen=True)
class _Scene:
    picture: Picture | None
    overlays: list[Overlay]
    crs: Crs
    ramp: Array

    @property
    def bounds(self) -> Bounds:
        boxes = np.array([self.picture.grid.bounds] if self.picture else [each.bounds for each in self.overlays])
        return bounds_of(boxes[:, ::2], boxes[:, 1::2])

    def render(self, screen: Grid, scale: float, progress: Progress) -> Array:
        shape = screen.height, screen.width
        pixels = self.picture.paint(screen, self.ramp, progress) if self.picture else np.zeros((*shape, 4), np.uint8)
        if not self.overlays:
            return pixels
        image = QImage(pixels.tobytes(), *shape[::-1], QImage.Format_RGBA8888).convertToFormat(
            QImage.Format_ARGB32_Premultiplied
        )
        for overlay in self.overlays:
            overlay.draw(image, screen, scale, progress)
        image = image.convertToFormat(QImage.Format_RGBA8888)
        return pg.functions.ndarray_from_qimage(image).copy()


class MapCanvas(Plot):
    """Nothing is read until it is on screen. Call `shut_down` when its widget is deleted."""

    #: The cursor has come to rest at x and y, in `crs`.
    hovered = Signal(float, float)

    def __init__(self, axes: bool = True) -> None:
        super().__init__()
        self.worker, self._cursor, self._shows_all = LatestTask(self), QPointF(), True
        self.crs: Crs = None
        self._scene: _Scene | None = None
        self._prepare: Callable[[Progress], _Scene] | None = None
        self._framed: Any = None
        self.legend, self.overview, self.image = Legend(self), *(pg.ImageItem(axisOrder="row-major") for _ in range(2))
        self.plotItem.layout.addItem(self.legend, 2, 4)
        self.plotItem.setMouseEnabled(x=True, y=True)
        self.addItem(self.overview)
        self.addItem(self.image)
        for side in ("left", "bottom"):
            self.plotItem.showAxis(side, axes)
            self.getAxis(side).setStyle(maxTickLevel=0)
            self.getAxis(side).tickStrings = lambda values, *_: [f"{value:.10g}" for value in values]
        self._settled, self._rested = (QTimer(self, singleShot=True, interval=60) for _ in range(2))
        self._settled.timeout.connect(self._redraw)
        self._rested.timeout.connect(lambda: self.hovered.emit(self._cursor.x(), self._cursor.y()))
        self.plotItem.vb.sigRangeChanged.connect(self._on_moved)
        self.plotItem.vb.sigResized.connect(self._on_resized)
        self.plotItem.vb.sigRangeChangedManually.connect(self._on_dragged)
        self.scene().sigMouseMoved.connect(self._on_cursor)

    @property
    def busy(self) -> bool:
        return self.worker.busy or self._settled.isActive()

    def show_map(
        self, bands: Sequence[Band], features: Sequence[Table] = (), ramp: str = "Viridis", clip: float = 2
    ) -> None:
        """One band, or three as red, green and blue. The view stays where it is if the place is the same."""
        known = self._scene.picture if self._scene else None
        colours = pg.colormap.get(RAMPS[ramp]).getLookupTable(nPts=256)

        def prepare(progress: Progress) -> _Scene:
            crs = next((band.grid.crs for band in bands if band.grid.crs), None)
            crs = crs if bands else shapes_of(features[0][:1]).crs
            crs = crs or next(filter(None, (shapes_of(table[:1]).crs for table in features)), None)
            picture = Picture.of(bands, crs, clip, known, progress) if bands else None
            return _Scene(picture, [Overlay(t, n, crs, picture, colours) for n, t in enumerate(features)], crs, colours)

        self.worker.cancel()
        self._scene, self._prepare = None, prepare if bands or features else None
        self.legend.describe("Reading…" if self._prepare else "")
        for item in (self.image, self.overview):
            item.clear()
        self._redraw()

    def show_all(self) -> None:
        self._shows_all = True
        if self._scene is not None and np.isfinite(bounds := self._scene.bounds).all():
            self.frame_data(bounds[::2], bounds[1::2])

    def shut_down(self) -> None:
        self._settled.stop()
        self._rested.stop()
        self._scene = self._prepare = None
        self.worker.shut_down()

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._settled.start()

    def _on_moved(self) -> None:
        self.overview.setVisible(not self._shows_all)
        self._settled.start()

    def _on_dragged(self) -> None:
        self._shows_all = False

    def _on_resized(self) -> None:
        if self._shows_all:
            self.show_all()
        self._settled.start()

    def _on_cursor(self, position: QPointF) -> None:
        if self._scene is not None and self.plotItem.vb.sceneBoundingRect().contains(position):
            self._cursor = self.plotItem.vb.mapSceneToView(position)
            self._rested.start()

    def _redraw(self) -> None:
        if not self.isVisible():
            return
        if self._prepare is not None:
            self.worker.start(self._prepare, self._on_prepared)
            self._prepare = None
        elif self._scene is not None:
            box, scale = self.plotItem.vb, self.devicePixelRatioF()
            (west, east), (south, north) = box.viewRange()
            screen = screen_grid(
                (west, south, east, north),
                self.crs,
                max(1, int(box.width() * scale)),
                max(1, int(box.height() * scale)),
            )
            self.worker.start(partial(self._scene.render, screen, scale), partial(self._on_rendered, screen))

    def _on_prepared(self, scene: _Scene) -> None:
        self._scene, self.crs, picture = scene, scene.crs, scene.picture
        marks = {label: colour for overlay in scene.overlays for label, colour in overlay.legend.items()}
        if picture is None:
            self.legend.describe(features=marks)
        elif len(picture.bands) == 3:
            channels = zip(picture.bands, [(220, 50, 50), (50, 170, 70), (60, 100, 230)], strict=True)
            self.legend.describe("", None, {band.name: colour for band, colour in channels}, marks)
        else:
            ramp = None if picture.style.classes else (picture.style.limits[0], scene.ramp)
            self.legend.describe(picture.bands[0].name, ramp, dict(picture.style.classes.values()), marks)
        if picture is not None:
            _place(self.overview, picture.style.paint(picture.values[:, ::2, ::2], scene.ramp), picture.grid)

        west, south, east, north = scene.bounds
        middle = np.nan_to_num(np.clip((south + north) / 2, -80, 80))
        self.plotItem.vb.setAspectLocked(True, np.cos(np.radians(middle)) if in_degrees(self.crs) else 1)
        self.plotItem.invertY(picture is not None and picture.bands[0].grid.transform.is_identity)  # a plain image
        (left, right), (bottom, top) = self.plotItem.vb.viewRange()
        if (
            self._shows_all
            or self._framed != self.crs
            or not (west < right and east > left and south < top and north > bottom)
        ):
            self.show_all()
        self._framed = self.crs
        self._settled.start()

    def _on_rendered(self, screen: Grid, pixels: Array) -> None:
        _place(self.image, pixels, screen)
        self.overview.hide()


def _place(item: pg.ImageItem, pixels: Array, grid: Grid) -> None:
    west, south, east, north = grid.bounds
    item.setImage(pixels, autoLevels=False, levels=None)
    item.setTransform(QTransform((east - west) / pixels.shape[1], 0, 0, (south - north) / pixels.shape[0], west, north))
