"""A labelled folder: an `index.csv` with the columns image, labels and mpp."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from nucleiflow.core.arrays import checked_labels
from nucleiflow.core.tables import column_key, parse_number, read_table
from nucleiflow.errors import InputError


@dataclass(frozen=True)
class LabelledField:
    """One row of the index: the paths of an image and of its labels, and micrometres per pixel."""

    image: Path
    labels: Path
    mpp: float

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """8-bit RGB, and an id for each pixel, 0 outside the nuclei."""
        rgb, labels = np.array(_opened(self.image).convert("RGB")), np.array(_opened(self.labels))
        try:
            return rgb, checked_labels(labels, rgb.shape[:2])
        except InputError as error:
            raise InputError(f"{self.labels}: {error} A 16-bit greyscale PNG or TIFF serves.") from error


def read_fields(folder: Path, mpp: float | None = None) -> list[LabelledField]:
    """The fields that the index of `folder` lists. `mpp` serves the rows that give no pixel size."""
    index, fields = folder / "index.csv", []
    for line, cells in read_table(index, ["image"]).rows.items():
        row = {column_key(name): cell for name, cell in cells.items()}
        paths = [folder / row.get(column, "").replace("\\", "/") for column in ("image", "labels")]
        for column, path in zip(("image", "labels"), paths, strict=True):
            if not path.is_file():
                raise InputError(f"{index}, line {line}: {path} is not a file. Correct the {column} column.")
        size = parse_number(row["mpp"]) if row.get("mpp") else mpp
        if size is None or not 0.05 <= size <= 2:
            raise InputError(
                f"{index}, line {line}: the pixel size is missing or implausible. Put micrometres per pixel "
                "(0.05 to 2) in the mpp column, or leave it empty and pass --mpp."
            )
        fields.append(LabelledField(paths[0], paths[1], size))
    if not fields:
        raise InputError(f"{index} lists no images. Add a row for each.")
    return fields


def _opened(path: Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            return image.copy()
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {path}: {error}. Save it again as PNG.") from error
