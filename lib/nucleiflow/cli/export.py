"""`nucleiflow export`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nucleiflow.core.files import written_whole
from nucleiflow.errors import InputError
from nucleiflow.features.catalogue import MEASUREMENTS
from nucleiflow.settings.outputs import OutputSettings

if TYPE_CHECKING:
    from nucleiflow.export.joined import Chosen

LevelBox = tuple[int, int, int, int]
_OF_COHORTS = (".h5ad", ".zarr", ".csv")
_OUTLINES = (".geojson", ".geojson.gz", ".json", ".zip")


def _check_measurements(
    _context: click.Context, _option: click.Option, names: tuple[str, ...]
) -> tuple[str, ...]:
    for name in set(names) - {"all", *MEASUREMENTS}:
        raise click.BadParameter(f"{name!r} is not a numeric column of nuclei.csv.")
    return names


@click.command()
@click.argument("results", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    help="Ends in .geojson or .geojson.gz (QuPath), .zip (ImageJ), .h5ad (AnnData), .zarr (SpatialData), "
    ".csv (R) or .png (the slide with outlines and a scale bar).",
)
@click.option("--slide", "names", multiple=True, help="Only this slide of the cohort, pooled or not.")
@click.option(
    "--stain-type", type=click.Choice(["he", "hdab"], False), help="Only pooled slides of this stain."
)
@click.option(
    "--region", "regions", multiple=True, help="Only this annotated region: a name, class or number."
)
@click.option("--type", "types", multiple=True, help="Only nuclei of this cell type.")
@click.option(
    "--box",
    type=(int, int, click.IntRange(1), click.IntRange(1)),
    metavar="X Y WIDTH HEIGHT",
    help="Only nuclei whose x_px and y_px are in this box.",
)
@click.option("--cropped", is_flag=True, help="Start coordinates at the box's corner, to suit a crop of it.")
@click.option(
    "--measurement",
    "measurements",
    multiple=True,
    callback=_check_measurements,
    help="A column for QuPath to show or for a table to hold, or `all`.",
)
@click.option(
    "--image",
    type=click.Path(exists=True, path_type=Path),
    help="For .png: the slide's own file, if it has moved.",
)
def command(
    results: Path,
    out: Path,
    names: tuple[str, ...],
    stain_type: str | None,
    regions: tuple[str, ...],
    types: tuple[str, ...],
    box: LevelBox | None,
    cropped: bool,
    measurements: tuple[str, ...],
    image: Path | None,
) -> None:
    """Write nuclei for another program. RESULTS is a folder such as results/slides/NAME.

    For .h5ad, .zarr and .csv it may also be a whole output folder, which gives its pooled slides.
    --slide, --region, --type and --measurement may be repeated.
    """
    from nucleiflow.cohort import choosing
    from nucleiflow.export.selection import everywhere, in_box

    ending = next(
        (each for each in (*_OUTLINES, *_OF_COHORTS, ".png") if out.name.lower().endswith(each)), None
    )
    if not ending:
        raise InputError(
            f"{out}: the name must end in .geojson, .geojson.gz, .zip, .h5ad, .zarr, .csv or .png."
        )
    if not box and (cropped or ending == ".png"):
        raise InputError(f"{'--cropped' if cropped else 'A picture'} needs --box.")
    if cropped and ending in _OF_COHORTS:
        raise InputError("--cropped is for QuPath and ImageJ. Tables keep the slide's coordinates.")
    if choosing.is_a_result(out):
        raise InputError(f"{out} is one of the slide's results, or of the cohort's. Choose another name.")
    if out.is_dir():
        raise InputError(f"{out} is a folder, and may hold other work. Remove it, or choose another name.")
    slides = choosing.slides_in(results, names, stain_type)
    if len(slides) > 1 and (box or ending not in _OF_COHORTS):
        raise InputError(f"{'--box' if box else ending} is for one slide. Name it with --slide.")
    chosen = choosing.choose(slides, regions, types)
    in_view = [one._replace(where=one.where & (in_box(*box) if box else everywhere())) for one in chosen]

    try:
        with written_whole(out) as path:
            if ending in _OF_COHORTS:
                _write_table(path, ending, in_view, measurements)
            elif ending in _OUTLINES:
                _write_outlines(path, ending, in_view[0], box[:2] if box and cropped else None, measurements)
            elif box:
                _write_picture(path, chosen[0], box, image)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error  # HDF5's own words run to several lines.
        raise InputError(f"{out} cannot be written: {cause}. Choose another place.") from error
    count, of_slides = sum(one.saved.count(one.where) for one in in_view), f" of {len(chosen):,} slides"
    click.echo(f"Wrote {count:,} nuclei{of_slides if len(chosen) > 1 else ''} to {out}")


def _write_table(path: Path, ending: str, slides: list["Chosen"], measurements: tuple[str, ...]) -> None:
    from nucleiflow.export.joined import Joined

    if ending == ".h5ad":
        from nucleiflow.export.anndata_file import write_h5ad as write
    elif ending == ".zarr":
        from nucleiflow.export.spatialdata_store import write_spatialdata as write
    else:
        from nucleiflow.export.joined_csv import write_csv as write
    write(path, Joined(slides, measurements))


def _write_outlines(
    path: Path, ending: str, slide: "Chosen", origin_px: tuple[int, int] | None, measurements: tuple[str, ...]
) -> None:
    from nucleiflow.export import imagej, qupath

    saved = slide.saved
    if ending == ".zip":
        return imagej.write_roi_set(path, saved.read([], slide.where), origin_px or (0, 0), saved.legend)
    names = saved.measurements(measurements or saved.held(OutputSettings().qupath_measurements))
    with qupath.feature_collection(path) as append:
        for table, outlines in saved.read(names, slide.where):
            append(
                qupath.detections(table, outlines, names, origin_px or saved.about.origin_px, saved.legend)
            )


def _write_picture(path: Path, slide: "Chosen", box: LevelBox, image: Path | None) -> None:
    from nucleiflow.cohort.choosing import record_of
    from nucleiflow.core.arrays import checked_box
    from nucleiflow.core.grid import Grid
    from nucleiflow.report.overlay import write_overlay
    from nucleiflow.viewer.scan import Scan

    (record, published), about = record_of(slide.saved.path.parent), slide.saved.about
    grid = Grid(published.summary["height_px"], published.summary["width_px"], about.mpp_y, about.mpp_x)
    inside = checked_box(box, grid)
    try:
        scan = Scan(record.model_copy(update={"path": image or record.path}), published, grid)
    except InputError as error:
        raise InputError(f"{error} Name the file that was analysed with --image.") from error
    write_overlay(path, scan.slide, inside, slide.saved, slide.where)
