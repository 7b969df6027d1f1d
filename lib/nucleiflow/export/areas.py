"""areas.npz: a slide's map of squares and its annotations, so that its results need no working files."""

import json
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from nucleiflow.errors import InputError
from nucleiflow.tissue.regions import Annotation
from nucleiflow.tissue.squares import FRINGE

FILE_NAME = "areas.npz"
FORMAT_VERSION = 1


class SavedAreas(NamedTuple):
    """What `AnalysedArea` is made from."""

    squares: np.ndarray  # uint8: the bits of `tissue.squares`
    annotations: list[Annotation]


def write_areas(folder: Path, squares: np.ndarray, annotations: list[tuple[str, str, str, bool]]) -> None:
    """Writes the map of `squares`, and `annotations` as the findings hold them, into `folder`."""
    about = json.dumps({"format_version": FORMAT_VERSION, "annotations": annotations})
    np.savez_compressed(folder / FILE_NAME, squares=squares, about=np.frombuffer(about.encode(), np.uint8))


def read_areas(results: Path) -> SavedAreas | None:
    """From a slide's folder of `results`. The first release kept them in working files, which may be gone."""
    first = results.parent.parent / ".nucleiflow" / "work" / results.name / "inspect"
    try:
        if (results / FILE_NAME).exists():
            with np.load(results / FILE_NAME) as saved:
                squares, about = saved["squares"], json.loads(saved["about"].tobytes())
        elif (first / "findings.json").exists():
            squares = np.load(first / "cells.npy") & ~np.uint8(FRINGE)  # That bit meant something else.
            about = json.loads((first / "findings.json").read_bytes())
        else:
            return None
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The map of {results} is damaged. Run `nucleiflow verify` on the results."
        ) from error
    if about.get("format_version", 1) > FORMAT_VERSION:
        raise InputError(f"{results} was written by a later nucleiflow. Upgrade it to read the folder.")
    annotations = [
        Annotation(name, class_name, shapely.from_wkb(wkb), negative)
        for name, class_name, wkb, negative in about["annotations"]
    ]
    return SavedAreas(squares, annotations)
