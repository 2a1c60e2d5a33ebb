"""What variables remember, in their attributes. These names are saved in model files, so they stay."""

from Orange.data import Variable

from ..learners.matching import CRS_MARK, SOURCE_MARK

#: "raster", "distance", or the coordinate "x" or "y".
SOURCE = SOURCE_MARK
#: The band's or distance layer's name, where the variable had to take another.
LAYER = "forests_layer"
#: The name of the file, without its folder.
FILE = "forests_file"
#: "bilinear", "nearest", "mean" or "majority".
SAMPLING = "forests_sampling"
#: Of a distance: "m" or "map units".
UNIT = "forests_unit"
#: The coordinate system of a coordinate, or the one that a raster without any was taken to have.
CRS = CRS_MARK
#: Of a categorical variable: each label's cell value.
CELL_VALUES = "forests_cell_values"
#: Orange's own: each label's colour, as #rrggbb.
COLOURS = "colors"


def cell_values_of(variable: Variable) -> dict[str, float]:
    """The cell value of each label that has one: as remembered or, for a label that is a number, itself."""
    remembered, found = variable.attributes.get(CELL_VALUES), {}
    for label in variable.values:
        try:
            found[label] = float(remembered.get(label, label) if isinstance(remembered, dict) else label)
        except (TypeError, ValueError):
            continue
    return found


def describe_origin(variable: Variable) -> str:
    """How a variable was extracted, in a few words; empty if it was not."""
    marks = variable.attributes
    if marks.get(SOURCE) == "distance":
        return f"distance in {marks.get(UNIT)}"
    return f"{marks.get(FILE) or 'raster'}, {marks.get(SAMPLING)}" if marks.get(SOURCE) == "raster" else ""
