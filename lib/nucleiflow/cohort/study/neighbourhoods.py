"""The neighbourhoods of one published slide, kept beside the results. Only measuring them loads numpy."""

from pathlib import Path
from typing import Self

from nucleiflow.cohort.records.provenance import PROVENANCE, Output, Provenance, Published, is_whole
from nucleiflow.cohort.records.stored import Stored
from nucleiflow.core.checksums import digest, file_sha256
from nucleiflow.errors import InputError
from nucleiflow.settings.neighbourhoods import NeighbourhoodSettings
from nucleiflow.settings.slide import SlideSettings
from nucleiflow.spatial.sums import Sums

FOLDER = "neighbourhoods"
"""In the output folder. It has a folder for each slide, under the slide's name."""
SUMS = "sums.json"
VERSION = 1
"""Raise it with any change to the numbers, so that they are measured again."""


class Neighbourhoods(Stored):
    """sums.json. It is written last, so a folder that has it is complete."""

    key: str
    outputs: dict[str, Output]
    whole: Sums
    regions: dict[int, Sums]
    """By `region_id`. Those of a class, or of a patient's cores, are `pooled` from these."""

    @classmethod
    def current(cls, folder: Path, published: Published, settings: NeighbourhoodSettings) -> Self | None:
        """What `folder` holds, if it is whole and is of these `published` results and `settings`."""
        found = cls.read(folder / SUMS)
        is_current = found and found.key == key_of(published, settings) and is_whole(folder, found.outputs)
        return found if is_current else None


def key_of(published: Published, settings: NeighbourhoodSettings) -> str:
    """Changes whenever the neighbourhoods of the `published` slide under `settings` would."""
    data = {name: output.sha256 for name, output in published.outputs.items() if name != "report.html"}
    return digest([VERSION, data, settings.model_dump(exclude={"enabled"})])


def measure_slide(results: Path, folder: Path, settings: NeighbourhoodSettings) -> Neighbourhoods:
    """Measures the neighbourhoods of one slide, unless `folder` has them already. The slide is not read.

    It writes nuclei.csv, nuclei.parquet, regions.csv if the slide has regions, and lastly sums.json. It takes
    one core, and under 1 GB for a million nuclei.

    Args:
        results: The slide's published folder, `OUT/slides/NAME`, from any release. It is only read.
        folder: Where to write: `OUT/neighbourhoods/NAME`. It need not exist.
        settings: What to measure.

    Returns:
        The sums. `spatial.sums.measures` turns them into columns.

    Raises:
        InputError: If the results are damaged, or the settings name a cell type that the slide's model lacks.
    """
    provenance = Provenance.of(results)
    if provenance is None:
        raise InputError(
            f"{results / PROVENANCE} is missing or damaged. Run `nucleiflow verify` on the results."
        )
    if found := Neighbourhoods.current(folder, provenance, settings):
        return found

    from nucleiflow.export.areas import read_areas
    from nucleiflow.export.neighbourhoods import describe_saved, write_tables
    from nucleiflow.export.selection import SavedNuclei

    saved, areas = SavedNuclei(results), read_areas(results)
    slide_settings = SlideSettings.model_validate(provenance.settings["slide"])
    described = describe_saved(saved, areas, provenance.summary, slide_settings, settings)
    (folder / SUMS).unlink(missing_ok=True)
    files = write_tables(folder, saved, described)
    found = Neighbourhoods(
        key=key_of(provenance, settings),
        outputs={path.name: Output(size=path.stat().st_size, sha256=file_sha256(path)) for path in files},
        whole=described.whole,
        regions=described.regions,
    )
    found.write(folder / SUMS)
    return found
