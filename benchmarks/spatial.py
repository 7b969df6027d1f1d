"""Times the neighbourhoods of a drawn table of nuclei, from its files to theirs, in a process of their own.

python benchmarks/spatial.py [NUCLEI] [PER_MM2]
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely
from scipy import ndimage

from nucleiflow.cohort.records.provenance import PROVENANCE, Provenance
from nucleiflow.cohort.records.registry import Origin
from nucleiflow.cohort.records.stages import Fingerprint
from nucleiflow.core.grid import Grid
from nucleiflow.core.threads import limit_libraries
from nucleiflow.export import geoparquet
from nucleiflow.export.areas import write_areas
from nucleiflow.features.catalogue import ANY_COLUMN
from nucleiflow.features.legend import legend_for
from nucleiflow.settings import Settings
from nucleiflow.settings.slide import SlideSettings
from nucleiflow.tissue.regions import Annotation, RegionMap
from nucleiflow.tissue.squares import SQUARE_MM2, SQUARE_UM, TISSUE

TYPES = np.array(["epithelial", "lymphocyte", "stromal"])
SETTINGS = Settings(slide=SlideSettings(regions="label"))
MEASURE = """
import sys
from pathlib import Path
from nucleiflow.cohort.study.neighbourhoods import NeighbourhoodSettings, measure_slide
measure_slide(Path(sys.argv[1]), Path(sys.argv[1], "neighbourhoods"), NeighbourhoodSettings())
"""


def draw(folder: Path, nuclei: int, per_mm2: float) -> None:
    """Ragged tissue on 70% of a square slide at 1 µm a pixel, with nests, aggregates and ten regions."""
    random, side = np.random.default_rng(0), round((nuclei / per_mm2 / 0.7 / SQUARE_MM2) ** 0.5)
    relief, nests, lymphoid = (
        ndimage.gaussian_filter(random.standard_normal((side, side), np.float32), sigma)
        for sigma in (40, 10, 15)
    )
    tissue, is_nest, is_lymphoid = relief > np.quantile(relief, 0.3), nests > 0, lymphoid > 2 * lymphoid.std()
    density = tissue * np.where(is_lymphoid, 8.0, np.where(is_nest, 3, 1))
    places = np.sort(random.choice(side**2, nuclei, p=density.ravel() / density.sum()))
    y_px, x_px = (np.array(np.divmod(places, side)) + random.random((2, nuclei))) * SQUARE_UM
    usual = np.where(is_lymphoid, 1, np.where(is_nest, 0, 2)).ravel()[places]
    types = np.where(random.random(nuclei) < 0.25, random.integers(3, size=nuclei), usual)

    side_px = int(side * SQUARE_UM)
    discs = shapely.buffer(
        shapely.points(random.random((10, 2)) * side_px), np.geomspace(0.05, 0.4, 10) * side_px
    )
    drawn = [Annotation(f"Region {i}", ("Tumor", "Stroma")[i % 2], disc) for i, disc in enumerate(discs)]
    values = {"nucleus_id": np.arange(nuclei) + 1, "x_px": x_px, "y_px": y_px, "cell_type": TYPES[types]}
    values |= dict.fromkeys(("out_of_focus", "in_fold"), np.zeros(nuclei, bool))
    values["region_id"] = RegionMap(drawn, SETTINGS.slide, Grid(side_px, side_px, 1, 1)).ids_at(x_px, y_px)
    values |= {"slide": np.full(nuclei, "drawn"), "geometry": pa.nulls(nuclei)}

    regions = [
        {"region_id": i, "region": a.name, "region_class": a.class_name} for i, a in enumerate(drawn, 1)
    ]
    columns = [ANY_COLUMN[name] for name in values if name in ANY_COLUMN]
    about, legend = geoparquet.About(1, 1, (0, 0), regions), legend_for(TYPES.tolist(), [(0, 0, 0)] * 3)
    with geoparquet.open_writer(folder / "nuclei.parquet", columns, about, legend) as writer:
        writer.write_table(pa.table(values, writer.schema), 16_000)
    shapes = [(one.name, one.class_name, one.geometry.wkb_hex, False) for one in drawn]
    write_areas(folder, tissue * np.uint8(TISSUE), shapes)
    Provenance(
        slide=Origin(name="drawn", identity="drawn", path=folder),
        recipe=Fingerprint.of(SETTINGS),
        summary={"height_px": side_px, "width_px": side_px},
        settings=SETTINGS.model_dump(mode="json"),
        **dict.fromkeys(("sha256", "finished"), ""),
        **{name: {} for name in ("outputs", "versions", "algorithms", "fitted", "timings")},
    ).write(folder / PROVENANCE)


def measured(nuclei: int, per_mm2: float) -> str:
    with tempfile.TemporaryDirectory() as folder:
        if not (drawer := os.fork()):  # A child's peak of memory would otherwise start at ours.
            draw(Path(folder), nuclei, per_mm2)
            os._exit(0)
        os.waitpid(drawer, 0)
        child = os.posix_spawn(sys.executable, [sys.executable, "-c", MEASURE, folder], os.environ)
        _, status, usage = os.wait4(child, 0)
    assert status == 0
    cpu_s, peak_mb = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    return f"{nuclei:,} nuclei at {per_mm2:,.0f} per mm2: {cpu_s:.1f} CPU s, {peak_mb:.0f} MB"


if __name__ == "__main__":
    limit_libraries()
    nuclei, per_mm2 = map(int, [*sys.argv[1:], *("1000000", "5000")[len(sys.argv) - 1 :]])
    measured(10_000, per_mm2)  # Compiles the kernels.
    print(measured(nuclei, per_mm2))
