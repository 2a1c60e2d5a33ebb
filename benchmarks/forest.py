"""The forest's fit and prediction beside other forests."""

from . import peers
from .data import FIELD, Arrays
from .harness import Report, as_text, chosen


def run() -> None:
    rivals, found = peers.installed(), {}
    columns = "table", "ours", *rivals, "over the fastest ×", "our peak, MB", "scikit-learn's"
    with Report("Forest fit, seconds (test score)", *columns) as report:
        for name in chosen(FIELD):
            data = Arrays.of(name)
            results = [measure(data) for measure in (peers.ours, *rivals.values())]
            found[name] = [each.walk for each in results]
            cells = [f"{as_text(each.fit.seconds)} ({each.score:.3f})" for each in results]
            report.add(name, *cells, *lead_and_peaks([each.fit for each in results]))
    with Report("Forest prediction of 200,000 rows, seconds", *columns) as report:
        for name, walks in found.items():
            report.add(name, *(each.seconds for each in walks), *lead_and_peaks(walks))


def lead_and_peaks(timings: list) -> tuple[float, int, int]:
    """Ours is first, and scikit-learn's second."""
    ours, *theirs = timings
    return min(each.seconds for each in theirs) / ours.seconds, ours.megabytes, theirs[0].megabytes
