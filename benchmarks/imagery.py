"""Segments, change detection and map accuracy, from files to results."""

import tempfile
import time
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from orangecontrib.forests.engine.work import Cancelled
from orangecontrib.forests.geo.accuracy_sample import draw_sample, take_census
from orangecontrib.forests.geo.change import detect_changes
from orangecontrib.forests.geo.extraction import extract
from orangecontrib.forests.geo.feature_files import read_features
from orangecontrib.forests.geo.mapping import predict_map
from orangecontrib.forests.geo.raster_files import open_rasters
from orangecontrib.forests.geo.segments import find_segments, label_segments
from orangecontrib.forests.learners import ForestLearner

from .harness import THREADS, Report, chosen, once, timed
from .scenes import ABER, SENTINEL, create, landsat_series, read

IDS, IMAGE = ABER / "segments.tif", SENTINEL
#: All but rectangularity, which scikit-image lacks, and which is only in our time.
PROPERTIES = ("label", "area", "perimeter_crofton", "intensity_mean", "intensity_std")


def tiled(path, values, times, step=0):
    """The scene `times` each way, with `step` added to the ids of each further copy."""
    count, height, width = values.shape
    with create(
        path, count, height * times, width * times, values.dtype, tiled=True, nodata=0 if step else None
    ) as file:
        for row in range(times):
            copies = [values + (values > 0) * values.dtype.type(step * (row * times + n)) for n in range(times)]
            file.write(np.concatenate(copies, axis=2), window=((row * height, (row + 1) * height), (0, width * times)))
    return path


def measure(ids, image, n_jobs=THREADS):
    return find_segments(open_rasters(ids), "unused.tif", open_rasters(image), n_jobs=n_jobs)


def regionprops(ids, image):
    from skimage.measure import regionprops_table

    return regionprops_table(read(ids)[0], np.moveaxis(read(image), 0, -1), PROPERTIES)


def repeated(folder, times):
    return tiled(folder / "ids.tif", read(IDS), times, 12_000), tiled(folder / "image.tif", read(IMAGE), times)


def attributes(folder):
    columns = (
        "segments",
        "ours, s",
        "one thread, s",
        "regionprops_table, s",
        "speed ×",
        "difference",
        "peak, MB",
        "peer's",
    )
    with Report("Segment attributes, 10 bands", *columns) as report:
        for ids, image in ((IDS, IMAGE), repeated(folder, 3)):
            ours, alone = timed(partial(measure, ids, image)), timed(partial(measure, ids, image, 1))
            theirs = timed(partial(regionprops, ids, image))
            mine = ours.result.table().get_column(f"{image.stem}_b8_std")
            difference = float(np.abs(mine - theirs.result["intensity_std-7"]).max())
            times = ours.seconds, alone.seconds, theirs.seconds, theirs.seconds / ours.seconds
            report.add(f"{len(ours.result):,}", *times, difference, ours.megabytes, theirs.megabytes)


def million(folder):
    """scikit-image takes minutes here."""
    files = repeated(folder, 10)
    with Report("Attributes of a million segments", "segments", "seconds", "peak, MB") as report:
        ours = once(partial(measure, *files))
        report.add(len(ours.result), ours.seconds, ours.megabytes)


def held_out(folder):
    """Each class's polygons are dealt into three folds. A map is scored on the cells of the fold that it never saw."""
    image, polygons = open_rasters(IMAGE), read_features(ABER / "training.gpkg")
    folds = np.argsort(np.argsort(polygons.Y, kind="stable")) % 3
    ways = {"pixel": None, "given segments": "ids", "Felzenszwalb": "felzenszwalb", "SLIC": "slic"}
    with Report(
        "Accuracy on held-out polygons", "by", "segments", "segmenting, s", "map, s", "accuracy", "by fold"
    ) as report:
        for name, method in ways.items():
            start, stack = time.perf_counter(), open_rasters(IDS) if method == "ids" else image
            segments = method and find_segments(stack, folder / "made.tif", image, method=method, n_jobs=THREADS)
            seconds, hits = time.perf_counter() - start, []
            for fold in range(3):
                training = polygons[folds != fold]
                model = ForestLearner()(
                    (label_segments(segments, training) if method else extract(training, image)).table
                )
                start = time.perf_counter()
                found = predict_map(model, segments.rasters if method else image, folder / "map.tif", n_jobs=THREADS)
                mapping = time.perf_counter() - start
                rows = extract(polygons[folds == fold], found.rasters, most_per_class=0).table
                mapped, true = rows.domain.attributes[0].values, rows.domain.class_var.values
                hits.append(np.take(mapped, rows.X[:, 0].astype(int)) == np.take(true, rows.Y.astype(int)))
            made = (f"{len(segments):,}", seconds) if method else ("", "")
            report.add(
                name, *made, mapping, np.concatenate(hits).mean(), ", ".join(f"{each.mean():.3f}" for each in hits)
            )


def changes(folder):
    with warnings.catch_warnings():
        import pyxccd

    series, days = landsat_series(folder / "series", 8)

    def ours(**options):
        (folder / "a.changes").unlink(missing_ok=True)
        return detect_changes(open_rasters(series), folder / "a.changes", n_jobs=THREADS, **options)

    def loop():
        cells = np.array([read(path) for path in sorted(series.iterdir())]).reshape(len(days), 8, -1).T
        fits = (pyxccd.cold_detect_flex(days, c[:7].T, c[7], 20, tmask_b1_index=2, tmask_b2_index=5) for c in cells)
        return sum((fit["change_prob"] == 100).any() for fit in fits)

    def cancel(share):
        if share > 0.1:
            asked.append(time.perf_counter())
            raise Cancelled

    mine, theirs, asked = once(ours), once(loop), []
    with suppress(Cancelled):
        ours(progress=cancel)
    delay = time.perf_counter() - asked[0]
    columns = (
        "cells",
        "dates",
        "ours, s",
        "pyxccd in a loop, s",
        "speed ×",
        "cells with a break",
        "the loop's",
        "cancel, s",
    )
    with Report("Change detection, 7 bands", *columns) as report:
        times = mine.seconds, theirs.seconds, theirs.seconds / mine.seconds
        report.add(8 * 300, len(days), *times, mine.result.counts["changed"], int(theirs.result), delay)


def accuracy(folder):
    classes = (read(IDS) % 6).astype(np.uint8)
    with Report("Map accuracy: class areas and a sample of 500", "cells", "seconds", "peak, MB") as report:
        for times in (1, 12):
            (band,) = open_rasters(tiled(folder / "classes.tif", classes, times))
            ours = timed(lambda: draw_sample(take_census(band, THREADS), n_jobs=THREADS))
            report.add(f"{classes.size * times**2:,}", ours.seconds, ours.megabytes)


def run() -> None:
    cases = {case.__name__: case for case in (attributes, million, held_out, changes, accuracy)}
    for name in chosen(cases):
        with tempfile.TemporaryDirectory() as folder:
            cases[name](Path(folder))
