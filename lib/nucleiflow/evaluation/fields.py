"""A labelled folder: an `index.csv` with the columns image, labels and mpp."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from nucleiflow.core.arrays import checked_labels
from nucleiflow.core.tables import column_key, parse_number, read_table
from nucleiflow.errors import InputError

INDEX, POINTS = "index.csv", "points.csv"


@dataclass(frozen=True)
class LabelledField:
    """One row of the index: the paths of an image and of its labels, and micrometres per pixel."""

    image: Path
    labels: Path | None  # None where the nuclei are marked with points alone
    mpp: float
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The whole row, by `column_key`."""

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """8-bit RGB, and an id for each pixel, 0 outside the nuclei."""
        if self.labels is None:
            raise InputError(f"{self.image} has no outlines. Name an image of ids in its labels column.")
        rgb, labels = self.read_image(), np.array(_opened(self.labels))
        try:
            return rgb, checked_labels(labels, rgb.shape[:2])
        except InputError as error:
            raise InputError(f"{self.labels}: {error} A 16-bit greyscale PNG or TIFF serves.") from error

    def read_image(self) -> np.ndarray:
        """8-bit RGB."""
        return np.array(_opened(self.image).convert("RGB"))


def read_fields(folder: Path, mpp: float | None = None, need_outlines: bool = True) -> list[LabelledField]:
    """The fields that an index lists.

    Args:
        folder: Holds the index.
        mpp: Serves the rows that give no pixel size.
        need_outlines: If not, a folder with points needs no labels column.
    """
    index, fields = folder / INDEX, []
    table = read_table(index, ["image"])
    is_outlined = "labels" in map(column_key, table.columns)
    if not is_outlined and (need_outlines or not (folder / POINTS).exists()):
        instead = "This command needs outlines" if need_outlines else f"Put a {POINTS} beside it, or add one"
        raise InputError(f"{index} has no labels column. {instead}: an image of ids for each row.")
    for line, cells in table.rows.items():
        row = {column_key(name): cell for name, cell in cells.items()}
        paths = {name: folder / row[name].replace("\\", "/") for name in ("image", "labels") if name in row}
        for column, path in paths.items():
            if not path.is_file():
                raise InputError(f"{index}, line {line}: {path} is not a file. Correct the {column} column.")
        size = parse_number(row["mpp"]) if row.get("mpp") else mpp
        if size is None or not 0.05 <= size <= 2:
            raise InputError(
                f"{index}, line {line}: the pixel size is missing or implausible. Put micrometres per pixel "
                "(0.05 to 2) in the mpp column, or leave it empty and pass --mpp."
            )
        fields.append(LabelledField(paths["image"], paths.get("labels"), size, row))
    if not fields:
        raise InputError(f"{index} lists no images. Add a row for each.")
    return fields


def _opened(path: Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            return image.copy()
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {path}: {error}. Save it again as PNG.") from error
