"""Features drawn into an image, which can be done off the GUI thread however many there are."""

import numpy as np
import pyqtgraph as pg
import shapely
from AnyQt.QtCore import Qt
from AnyQt.QtGui import QColor, QImage, QPainter, QPen
from Orange.data import Table

from ...engine.coding import Array
from ...engine.work import Progress, blocks
from ...geo.class_styles import class_colours
from ...geo.crs import Crs, extent_of, in_degrees, reproject_shapes
from ...geo.display import Colour, Picture
from ...geo.distances import single_parts
from ...geo.features import shapes_of
from ...geo.grid import Grid, apply

_PLAIN = [(255, 255, 255), (255, 120, 200), (90, 220, 255), (255, 190, 60)]
_SHADES = 32


class Overlay:
    """A table's shapes in a map's system. They take the map's colours if their target is what it shows."""

    def __init__(self, table: Table, number: int, crs: Crs, picture: Picture | None, ramp: Array) -> None:
        layer, style = (picture.bands[0].name, picture.style) if picture else ("", None)
        shapes, target = shapes_of(table), table.domain.class_var
        parts, owners = single_parts(reproject_shapes(shapes.shapes, shapes.crs, crs))
        is_polygon = shapely.get_dimensions(parts) == 2
        rings, polygons = shapely.get_rings(parts[is_polygon], return_index=True)
        self.parts, owners = (
            np.append(parts[~is_polygon], rings),
            np.append(owners[~is_polygon], owners[is_polygon][polygons]),
        )
        if picture and in_degrees(crs) and picture.grid.bounds[2] > 181:  # the raster counts longitude up to 360
            west = shapely.bounds(self.parts)[:, 0] < picture.grid.bounds[0]
            turned = shapely.transform(self.parts[west], lambda corners: np.add(corners, [360, 0]))
            self.parts, owners = np.append(self.parts, turned), np.append(owners, owners[west])
        self.bounds, self.boxes = extent_of(self.parts), shapely.bounds(self.parts)

        plain = _PLAIN[number % len(_PLAIN)]
        self.colours: list[Colour] = [plain]
        self.legend: dict[str, Colour] = {table.name: plain}
        codes = np.zeros(len(table))
        if target is not None and target.is_discrete:
            mapped = dict(style.classes.values()) if style else {}
            own = zip(target.values, class_colours(target), strict=True)
            self.legend = {label: colour for label, colour in own if label not in mapped}
            self.colours += [(self.legend | mapped)[label] for label in target.values]
            codes = table.Y + 1
        elif target is not None and style and not style.classes and layer.startswith(target.name):
            self.colours += [tuple(each) for each in ramp[np.linspace(0, 255, _SHADES).astype(int), :3].tolist()]
            codes = 1 + np.round(style.shades(table.Y[None])[0] / 255 * (_SHADES - 1))
            self.legend = {f"observed {target.name}": self.colours[_SHADES // 2]}
        self.codes = np.nan_to_num(codes).astype(np.intp)[owners]

    def draw(self, image: QImage, screen: Grid, scale: float, progress: Progress) -> None:
        west, south, east, north = screen.bounds
        boxes = self.boxes.T
        seen = (boxes[0] <= east) & (boxes[2] >= west) & (boxes[1] <= north) & (boxes[3] >= south)
        counts = np.bincount(self.codes[seen])
        with QPainter(image) as painter:
            painter.setRenderHint(QPainter.Antialiasing, int(seen.sum()) < 50_000)
            for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:  # rare classes on top
                parts, colour = self.parts[seen & (self.codes == code)], QColor(*self.colours[code])
                is_point = shapely.get_dimensions(parts) == 0
                crowd = counts[code] if len(self.colours) <= _SHADES else seen.sum()
                size = scale * (7 if crowd < 500 else 4 if crowd < 3000 else 2)
                lines = shapely.clip_by_rect(
                    parts[~is_point], *np.add(screen.bounds, np.array([-9, -9, 9, 9]) * screen.cell_size[0])
                )
                _draw_lines(painter, single_parts(lines)[0], screen, colour, scale, progress)
                pixels = np.column_stack(apply(~screen.transform, *shapely.get_coordinates(parts[is_point]).T))
                pixels = np.unique(np.round(pixels) @ [1, 1j]) if len(pixels) > 5000 else pixels @ [1, 1j]
                for pen in (
                    QPen(QColor(20, 20, 20, 255 if crowd < 3000 else 90), size + 2 * scale),
                    QPen(colour, size),
                ):
                    pen.setCapStyle(Qt.RoundCap)
                    painter.setPen(pen)
                    for some in blocks(len(pixels), 2000):
                        progress(0)
                        painter.drawPoints(pg.functions.arrayToQPolygonF(pixels[some].real, pixels[some].imag))


def _draw_lines(
    painter: QPainter, lines: Array, screen: Grid, colour: QColor, scale: float, progress: Progress
) -> None:
    corners, owners = shapely.get_coordinates(lines, return_index=True)
    x, y = apply(~screen.transform, *corners.T)
    joined = np.append(owners[1:] == owners[:-1], False)
    # Wide pens are slow, and a dense network reads better in thin lines.
    pens = (
        [QPen(QColor(20, 20, 20), 3.2 * scale), QPen(colour, 1.6 * scale)]
        if len(x) < 20_000
        else [QPen(colour.darker(250), 0)]
    )
    for pen in pens:
        painter.setPen(pen)
        for some in blocks(len(x), 500):
            progress(0)
            some = slice(some.start, some.stop + 1)
            painter.drawPath(pg.arrayToQPath(x[some], y[some], joined[some]))
