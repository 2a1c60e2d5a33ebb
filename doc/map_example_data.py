"""Make the data of the map examples again. Meuse needs Rscript and R's package sp.

python doc/map_example_data.py
"""

import io
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from affine import Affine
from Orange.data import ContinuousVariable, DiscreteVariable, Domain, Table, Variable
from scipy.ndimage import gaussian_filter

from orangecontrib.forests.analysis.frames import as_table
from orangecontrib.forests.geo.crs import parse_crs
from orangecontrib.forests.geo.feature_saving import save_features
from orangecontrib.forests.geo.features import Shapes, with_shapes
from orangecontrib.forests.geo.grid import Grid
from orangecontrib.forests.geo.writing import Product, write_products

DATA = Path(__file__).parents[1] / "orangecontrib" / "forests" / "tutorials" / "data"


def write_layer(path: Path, grid: Grid, variable: Variable, values: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    product = Product("", [variable])
    cells = product.blank(values.size)
    product.fill(cells, slice(None), [values.ravel()])
    write_products(path, grid, [product], [(grid.whole, [cells])])
    if not variable.is_discrete:
        Path(f"{path}.aux.xml").unlink()


def from_r(name: str) -> pd.DataFrame:
    script = f"data({name}, package='sp'); write.csv({name}, row.names=FALSE)"
    return pd.read_csv(io.BytesIO(subprocess.check_output(["Rscript", "-e", script])))


def meuse(folder: Path) -> None:
    crs, cells, samples = parse_crs(28992), from_r("meuse.grid"), from_r("meuse")
    grid = Grid(crs, Affine(40, 0, 178_440, 0, -40, 333_760), 104, 78)
    classes = {
        "ffreq": DiscreteVariable("flooding", ["every 2 years", "every 10 years", "every 50 years"]),
        "soil": DiscreteVariable("soil", ["calcareous meadow", "non-calcareous meadow", "red brick"]),
    }
    for column, variable in classes.items():
        values = np.full(grid.height * grid.width, np.nan)
        values[grid.cell_at(cells["x"].to_numpy(), cells["y"].to_numpy(), crs)] = cells[column] - 1
        write_layer(folder / f"{variable.name}.tif", grid, variable, values)
    layers = {
        "samples": (as_table(samples[["zinc", "lead", "copper", "cadmium"]], ""), shapely.points(samples[["x", "y"]])),
        "river": (Table.from_domain(Domain([]), 1), shapely.polygons([from_r("meuse.riv")])),
    }
    for name, (table, shapes) in layers.items():
        (folder / f"{name}.gpkg").unlink(missing_ok=True)
        save_features(with_shapes(table, Shapes(shapes, crs)), folder / f"{name}.gpkg")


def generated_island(folder: Path) -> None:
    """An island in the open Atlantic, and a species that likes cool, wet forest."""
    random = np.random.default_rng(4)
    grid = Grid(parse_crs(4326), Affine(0.005, 0, -35.5, 0, -0.005, 30.35), 140, 200)
    rows, columns = np.indices((grid.height, grid.width))

    def noise(smoothness: float) -> np.ndarray:
        field = gaussian_filter(random.normal(size=rows.shape), smoothness)
        return field / field.std()

    dome = 1 - ((rows - 70) / 60) ** 2 - ((columns - 100) / 88) ** 2
    height = 1500 * dome + 260 * noise(11) + 70 * noise(3)
    sea = np.where(height > 0, 0, np.nan)
    temperature = 22 - 0.0065 * height + sea
    rainfall = 1300 + 0.35 * height - 6 * (columns - 100) + 120 * noise(9) + sea
    cover = np.digitize((rainfall - 1500) / 400 + noise(4), [-1.2, 0.1]) + sea
    write_layer(folder / "temperature.tif", grid, ContinuousVariable("temperature"), np.round(temperature * 16) / 16)
    write_layer(
        folder / "temperature_plus_3.tif",
        grid,
        ContinuousVariable("temperature_plus_3"),
        np.round(temperature * 16) / 16 + 3,
    )
    write_layer(folder / "rainfall.tif", grid, ContinuousVariable("rainfall"), np.round(rainfall))
    write_layer(folder / "cover.tif", grid, DiscreteVariable("cover", ["scrub", "grassland", "forest"]), cover)

    liking = (
        np.exp(-(((temperature - 15) / 1.6) ** 2))
        / (1 + np.exp((1500 - rainfall) / 120))
        * np.where(cover == 2, 1, 0.15)
    )
    weights = np.nan_to_num(liking).ravel()
    places = np.divmod(random.choice(weights.size, 120, replace=False, p=weights / weights.sum()), grid.width)
    x, y = grid.centres(*(places + random.uniform(-0.45, 0.45, (2, 120))))
    pd.DataFrame({"longitude": x, "latitude": y}).to_csv(folder / "sightings.csv", index=False, float_format="%.5f")


if __name__ == "__main__":
    meuse(DATA / "meuse")
    generated_island(DATA / "generated_island")
