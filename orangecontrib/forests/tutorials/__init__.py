"""Example workflows. Orange lists them under Help > Example Workflows."""

from pathlib import Path

EXAMPLES = sorted(Path(__file__).parent.glob("*.ows"))
