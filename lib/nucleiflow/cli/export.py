"""`nucleiflow export`."""

from pathlib import Path

import click

from nucleiflow.core.files import written_whole
from nucleiflow.errors import InputError
from nucleiflow.features.catalogue import MEASUREMENTS
from nucleiflow.settings.outputs import OutputSettings


def _check_measurements(
    _context: click.Context, _option: click.Option, names: tuple[str, ...]
) -> tuple[str, ...]:
    for name in set(names) - {"all", *MEASUREMENTS}:
        raise click.BadParameter(f"{name!r} is not a numeric column of nuclei.csv.")
    return names or OutputSettings().qupath_measurements


@click.command()
@click.argument("slide", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="Ends in .geojson or .geojson.gz for QuPath, or in .zip for ImageJ.",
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
    help="A column for QuPath to show, or `all`.",
)
def command(
    slide: Path,
    out: Path,
    regions: tuple[str, ...],
    types: tuple[str, ...],
    box: tuple[int, int, int, int] | None,
    cropped: bool,
    measurements: tuple[str, ...],
) -> None:
    """Write the nuclei of SLIDE, a folder such as results/slides/NAME, for QuPath or ImageJ.

    --region, --type and --measurement may be repeated.
    """
    from nucleiflow.export import imagej, qupath, selection

    for_imagej = out.suffix.lower() == ".zip"
    if not for_imagej and not out.name.lower().endswith((".geojson", ".geojson.gz", ".json")):
        raise InputError(f"{out}: the name must end in .geojson, .geojson.gz or .zip.")
    if cropped and not box:
        raise InputError("--cropped needs --box.")
    saved = selection.SavedNuclei(slide)
    if out.resolve() == saved.path.with_name("nuclei.geojson.gz").resolve():
        raise InputError(f"{out} is one of the slide's results. Choose another name.")
    where = selection.in_box(*box) if box else selection.everywhere()
    if regions:
        where &= saved.in_regions(regions)
    if types:
        where &= saved.of_types(types)
    origin_px = box[:2] if box and cropped else (0, 0) if for_imagej else saved.about.origin_px

    try:
        with written_whole(out) as path:
            if for_imagej:
                imagej.write_roi_set(path, saved.read([], where), origin_px, saved.legend)
            else:
                names = saved.measurements(measurements)
                with qupath.feature_collection(path) as append:
                    for table, outlines in saved.read(names, where):
                        append(qupath.detections(table, outlines, names, origin_px, saved.legend))
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}. Choose another place.") from error
    click.echo(f"Wrote {saved.count(where):,} nuclei to {out}")
