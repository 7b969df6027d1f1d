"""From marks to models, by the commands that users would type, and from those models to colours."""

import asyncio
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from nucleiflow.cell_types.model import Colour
from nucleiflow.cell_types.model_file import read_model
from nucleiflow.core.boxes import scaled, within
from nucleiflow.core.grid import Box
from nucleiflow.errors import InputError
from nucleiflow.export.appearance import FILE_NAME, appearance_bands
from nucleiflow.tissue.classes.palette import class_colours
from nucleiflow.tissue.squares import is_analysed
from nucleiflow.viewer.columns import Values
from nucleiflow.viewer.nuclei import Nuclei
from nucleiflow.viewer.scan import Scan

if TYPE_CHECKING:
    from nucleiflow.tissue.classes.model import TissueModel

Subject = Literal["nuclei", "tissue"]

TILE_SQUARES = 128


def newest_model(marks: Path, subject: Subject) -> Path | None:
    """The last model that was learnt from the marks of that `subject`, in the folder of `marks`."""
    models = (marks / "models").glob(f"{subject}-????????T??????.??????Z.json")
    return max((path for path in models if path.resolve() == path), default=None)


async def train(marks: Path, subject: Subject, arguments: Sequence[str | Path]) -> str:
    """Runs a command that learns, in a process of its own so that the server stays small.

    Args:
        marks: The folder of marks. The model gets a new name in it, since a run may be using an earlier one.
        subject: What was marked.
        arguments: Of `nucleiflow`, but for `--out`.

    Returns:
        What it printed.

    Raises:
        InputError: With what it printed, if it failed.
    """
    out = marks / "models" / f"{subject}-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.json"
    if out.resolve() != out:
        raise InputError(f"{out.parent} is a link, which the viewer does not follow. Remove it.")
    command = [sys.executable, "-P", "-m", "nucleiflow", *arguments, "--out", out]
    process = await asyncio.create_subprocess_exec(
        *command, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
    )
    printed = (await process.communicate())[0].decode(errors="replace").strip()
    if process.returncode:
        raise InputError(printed.removeprefix("Error: "))
    return printed


def learnt_types(model_path: Path, results: Path, nuclei: Nuclei) -> Values:
    """The types that a run with the model at `model_path` would give the `nuclei` of a slide's `results`."""
    model, codes = read_model(model_path), np.empty(len(nuclei), np.float32)
    no_appearance = "", 0, (np.empty((len(rows), 0), np.uint8) for rows in nuclei.bands())
    is_read = model.network and (results / FILE_NAME).exists()
    with appearance_bands(results) if is_read else nullcontext(no_appearance) as (network, _, appearances):
        if model.network != network or not nuclei.kinds.keys() >= set(model.columns):
            raise InputError("The learnt types do not suit this slide, which was analysed in another way.")
        for index, (rows, appearance) in enumerate(zip(nuclei.bands(), appearances, strict=True)):
            band = nuclei.band(index, model.columns)
            columns = {name: band[name].to_numpy() for name in model.columns}
            codes[rows.start : rows.stop] = model.predict(columns, appearance)[0]
    return Values(codes, dict(zip(model.names, model.colours, strict=True)))


def learnt_class_colours(model_path: Path) -> dict[str, Colour]:
    """The colour of each class of the tissue model at `model_path`, in the order of their codes."""
    names = _tissue_model(model_path).mapped_classes
    return dict(zip(names, class_colours(names), strict=True))


def learnt_classes_tile(model_path: Path, scan: Scan, squares: np.ndarray, column: int, row: int) -> bytes:
    """The code of the class that a run would give each square, as uint8.

    Args:
        model_path: A tissue model.
        scan: The slide.
        squares: Its map.
        column, row: Of a tile of TILE_SQUARES.
    """
    from nucleiflow.tissue.classes.picture import Picture

    box = scaled(Box(row, column, row + 1, column + 1), TILE_SQUARES)
    codes, inside = np.zeros(box.shape, np.uint8), box.clipped(squares.shape)
    if min(inside.shape) > 0 and is_analysed(squares[inside.slices]).any():
        picture = Picture(scan.slide.read_analysis, scan.slide.grid.shape, scan.glass)
        codes[within(inside, box)] = picture.classify(
            inside, _tissue_model(model_path), lambda part: is_analysed(squares[part.slices])
        )
    return codes.tobytes()


@lru_cache(1)
def _tissue_model(path: Path) -> "TissueModel":
    from nucleiflow.settings.tissue_classes import TissueClassSettings
    from nucleiflow.tissue.classes.model import load_model

    return load_model(TissueClassSettings(model=path))
