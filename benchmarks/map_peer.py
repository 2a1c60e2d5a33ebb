"""A map as a script with rasterio and scikit-learn would make it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from .harness import THREADS


def peer_map(
    predict: Callable[[np.ndarray], np.ndarray], paths: list[Path], out: Path, like: dict[str, Any], lines: Any = None
) -> None:
    """Windows on a pool of threads, which is quicker than scikit-learn's own threads within a window.

    `like` is the profile of the map. `predict` gives bands by cells. The distance to `lines` is a last variable.
    """
    with rasterio.open(paths[0]) as first:
        is_striped, own_crs = first.block_shapes[0][1] >= first.width, first.crs
    height, width = like["height"], like["width"]
    tall, wide = (256, width) if is_striped else (512, 512)
    windows = [
        Window(left, top, min(wide, width - left), min(tall, height - top))
        for top in range(0, height, tall)
        for left in range(0, width, wide)
    ]
    index = None if lines is None else shapely.STRtree(lines)

    def read(path: Path, window: Window) -> np.ndarray:
        with rasterio.open(path) as source:
            if source.crs != own_crs:
                grid = {name: like[name] for name in ("crs", "transform", "height", "width")}
                with WarpedVRT(source, resampling=Resampling.bilinear, **grid) as moved:
                    return moved.read(window=window, masked=True, out_dtype=np.float32).filled(np.nan)
            window = source.window(*rasterio.windows.bounds(window, like["transform"])).round()
            return source.read(window=window, masked=True, out_dtype=np.float32).filled(np.nan)

    def compute(window: Window) -> np.ndarray:
        x = np.concatenate([read(path, window) for path in paths]).reshape(-1, window.height * window.width).T
        valid = np.flatnonzero(~np.isnan(x).any(axis=1))
        cells, x = np.full((like["count"], len(x)), like["nodata"], like["dtype"]), np.ascontiguousarray(x[valid])
        if index is not None:
            rows, columns = np.divmod(valid, window.width)
            centres = like["transform"] @ (columns + window.col_off + 0.5, rows + window.row_off + 0.5)
            nearest = index.query_nearest(shapely.points(*centres), return_distance=True, all_matches=False)
            x = np.column_stack([x, nearest[1]])
        if len(valid):
            cells[:, valid] = predict(x)
        return cells.reshape(-1, window.height, window.width)

    with rasterio.open(out, "w", zlevel=1, **like) as target, ThreadPoolExecutor(THREADS) as pool:
        for window, cells in zip(windows, pool.map(compute, windows), strict=True):
            target.write(cells, window=window)
