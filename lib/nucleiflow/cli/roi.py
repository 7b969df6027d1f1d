"""`nucleiflow roi`. Its numerical imports wait for a subcommand, so that --help is quick."""

import sys
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

import nucleiflow
from nucleiflow.core.files import written_whole
from nucleiflow.core.grid import Box
from nucleiflow.core.tables import csv_line
from nucleiflow.errors import InputError

if TYPE_CHECKING:
    import numpy as np

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group()
def command() -> None:
    """List, extract and check ROI archives; rank segmentations."""


@command.command("list")
@click.argument("path", metavar="ARCHIVE", type=FILE)
@click.option("--kept", is_flag=True, help="Only what has pixels.")
@click.option("--summary", is_flag=True, help="Counts and bytes for each kind, in place of the rows.")
def list_contents(path: Path, kept: bool, summary: bool) -> None:
    """Print the nuclei, crops and regions of an archive, as CSV. Boxes are in level-0 pixels."""
    from nucleiflow.roi.contents import Listing, Total, listings, totals

    with nucleiflow.roi.open(path) as archive:
        damage = archive.verify()
        if summary:
            _print_csv(Total._fields, totals(archive))
        else:
            _print_csv(Listing._fields, listings(archive, kept))
    for found in damage:
        click.echo(f"{path}: {found}", err=True)
    sys.exit(bool(damage))


@command.command()
@click.argument("path", metavar="ARCHIVE", type=FILE)
@click.argument("ids", metavar="[ID]...", type=int, nargs=-1)
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="A folder.")
@click.option("--regions", is_flag=True, help="Take annotated regions in place of nuclei.")
@click.option("--window", type=int, nargs=4, metavar="X Y WIDTH HEIGHT", help="Only this part of a region.")
def extract(path: Path, ids: Sequence[int], out: Path, regions: bool, window: Sequence[int] | None) -> None:
    """Save nuclei or regions as PNG, each with its mask. Without IDs: all whose pixels were kept."""
    from nucleiflow.roi.contents import listings

    if window and not regions:
        raise click.UsageError("--window goes with --regions.")
    box = Box(window[1], window[0], window[1] + window[3], window[0] + window[2]) if window else None
    kind, saved = "region" if regions else "nucleus", 0
    with nucleiflow.roi.open(path) as archive:
        problems = [] if ids else [f"{path}: {found}" for found in archive.verify()]
        wanted = ids or sorted(
            {row.id for row in listings(archive, True) if (row.kind == "region") == regions}
        )
        if not wanted and not problems:
            raise InputError(f"{path} keeps the pixels of no {kind}. Run again with another roi.keep.")
        for shape_id in wanted:
            try:
                roi = archive.region(shape_id, box) if regions else archive.nucleus(shape_id)
            except nucleiflow.roi.DamagedError as error:
                problems.append(f"{path}: {error.damage}")
                continue
            _save(out / f"{kind}_{shape_id}.mask.png", roi.mask.astype("uint8") * 255)
            if roi.pixels is None:
                click.echo(f"The pixels of {kind} {shape_id} were not kept, so it has a mask only.", err=True)
            else:
                _save(out / f"{kind}_{shape_id}.png", roi.pixels)
            saved += 1
    click.echo(f"Saved {saved} of {len(wanted)} in {out}")
    for problem in dict.fromkeys(problems):
        click.echo(problem, err=True)
    sys.exit(bool(problems))


@command.command()
@click.argument("paths", metavar="ARCHIVE...", type=FILE, nargs=-1, required=True)
def verify(paths: Sequence[Path]) -> None:
    """Check every byte, and name what is damaged. Exits with 1 if anything is."""
    all_intact = True
    for path in paths:
        try:
            with nucleiflow.roi.open(path) as archive:
                problems = [f"{path}: {found}" for found in archive.verify()]
        except InputError as error:
            problems = [str(error)]
        click.echo("\n".join(problems) or f"{path}: intact")
        all_intact &= not problems
    sys.exit(not all_intact)


@command.command()
@click.argument("image", type=FILE)
@click.argument("labels", type=FILE, nargs=-1)
@click.option(
    "--predictor",
    type=click.Choice(["mean", "median", "least-squares", "sparse"]),
    default="mean",
    show_default=True,
    help="How a pixel is predicted within its region.",
)
@click.option("--sweep", is_flag=True, help="Add the mean-shift sweep, as is done without LABELS.")
@click.option("--merge", type=click.Choice(["fisher", "mdl"]), help="Merge the regions of the sweep.")
@click.option("--save-best", type=click.Path(dir_okay=False, path_type=Path), help="A TIFF for the winner.")
def rank(
    image: Path,
    labels: Sequence[Path],
    predictor: str,
    sweep: bool,
    merge: str | None,
    save_best: Path | None,
) -> None:
    """Rank label images of IMAGE by the bytes that code it with them, shortest first, as CSV.

    A shorter code explains the grey levels better. It need not find nuclei better: see `nucleiflow evaluate`.
    """
    from nucleiflow.roi import rank as ranking
    from nucleiflow.roi.pictures import read_grey, read_labels

    if save_best and save_best.suffix.lower() not in (".tif", ".tiff"):
        raise click.UsageError("--save-best takes a name that ends in .tif.")
    grey = read_grey(image)
    given = ((str(path), read_labels(path, grey.shape)) for path in labels)
    swept = ranking.mean_shift_sweep(grey, merge) if sweep or merge or not labels else ()
    lengths, best = ranking.rank(grey, chain(given, swept), predictor)
    _print_csv(
        ("rank", *ranking.CodeLength._fields, "bits_per_pixel"),
        ((place, *row, f"{8 * row.total_bytes / grey.size:.4f}") for place, row in enumerate(lengths, 1)),
    )
    if save_best:
        _save(save_best, best)


def _print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    sys.stdout.writelines(map(csv_line, chain([header], rows)))


def _save(path: Path, pixels: "np.ndarray") -> None:
    from PIL import Image

    try:
        with written_whole(path) as partial:
            Image.fromarray(pixels).save(partial)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
