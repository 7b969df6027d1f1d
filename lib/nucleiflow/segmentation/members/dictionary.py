"""Dahl and Larsen's (2011) dictionary: each patch takes the labels of the atom that looks most like it."""

from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import cv2
import numpy as np

from nucleiflow.core.kernel import kernel
from nucleiflow.errors import InputError
from nucleiflow.segmentation.members import BaseVoter, Patch, State, Vote
from nucleiflow.settings.members import Dictionary

SHIPPED_ATOMS = Path(__file__).with_name("dictionary.npz")
FORMAT = 1
MAX_ATOMS = 256


class Atoms(NamedTuple):
    """Small squares of contrast, each with the pixels of it that are nuclear."""

    looks: np.ndarray  # float32 (atoms, side, side): local contrast, in 8-bit levels
    labels: np.ndarray  # bool, of the same shape


def load_atoms(path: Path) -> Atoms:
    """Reads the file at `path`, or raises InputError."""
    try:
        with np.load(path) as stored:
            if stored["nucleiflow_dictionary"] == FORMAT:
                return Atoms(stored["looks"], stored["labels"])
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile):
        pass
    raise InputError(
        f"{path} is not a dictionary that this version reads. Make one with `nucleiflow train dictionary`."
    )


def label_shares(image: np.ndarray, atoms: Atoms) -> np.ndarray:
    """For each pixel, the share of the squares over it whose nearest atom calls it nuclear.

    Args:
        image: uint8 local contrast.
        atoms: The dictionary.

    Returns:
        uint8, from 0 to 255.
    """
    side = atoms.looks.shape[1]
    nearest = np.empty((image.shape[0] - side + 1, image.shape[1] - side + 1), np.uint8)
    _nearest_atoms(image.astype(np.float32), atoms.looks, nearest)
    yes, patches = np.zeros(image.shape, np.uint8), np.zeros(image.shape, np.uint8)
    for dy, dx in np.ndindex(side, side):
        covered = slice(dy, dy + nearest.shape[0]), slice(dx, dx + nearest.shape[1])
        yes[covered] += atoms.labels[:, dy, dx].take(nearest)
        patches[covered] += 1
    return cv2.divide(yes, patches, scale=255)


class Voter(BaseVoter[Dictionary]):
    """Calls a pixel nuclear if more than the share `threshold` of the atoms over it do."""

    def check(self) -> None:
        self._atoms()

    def vote(self, state: State, patch: Patch) -> Vote:
        shares = label_shares(patch.contrast, self._atoms())
        return Vote(np.uint8(255) * (shares > 255 * self.spec.threshold))

    def _atoms(self) -> Atoms:
        return load_atoms(self.settings.dictionary_atoms or SHIPPED_ATOMS)


@kernel
def _nearest_atoms(image: np.ndarray, looks: np.ndarray, nearest: np.ndarray) -> None:
    """Finds the atom with the least squared distance from each square of an image.

    Args:
        image: float32 (h, w).
        looks: float32 (atoms, side, side).
        nearest: uint8 (h - side + 1, w - side + 1), filled for the square that begins at each pixel.
    """
    width, side = nearest.shape[1], looks.shape[1]
    least, distance = np.empty(width, np.float32), np.empty(width, np.float32)
    for y in range(nearest.shape[0]):
        least.fill(np.inf)
        for atom in range(len(looks)):
            distance.fill(0)
            for dy in range(side):
                for dx in range(side):
                    row, look = image[y + dy, dx:], looks[atom, dy, dx]
                    for x in range(width):
                        distance[x] += (row[x] - look) * (row[x] - look)
            for x in range(width):
                nearest[y, x] = atom if distance[x] < least[x] else nearest[y, x]
                least[x] = min(least[x], distance[x])
