"""Example workflows. Orange lists them under Help > Example Workflows."""

from pathlib import Path

EXAMPLES = sorted(Path(__file__).parent.glob("*.ows"))
#: It opens when none is named, and has the whole main job.
FIRST_SHOWN = Path(__file__).with_name("20-forest-against-boosting.ows")
