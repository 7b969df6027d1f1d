"""Learns the patch dictionary's atoms from labelled fields (Dahl and Larsen 2011)."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.metrics import pairwise_distances_argmin

from nucleiflow.api.image import InspectedImage
from nucleiflow.core.files import written_whole
from nucleiflow.core.resample import resample_image
from nucleiflow.errors import InputError
from nucleiflow.evaluation.fields import LabelledField
from nucleiflow.segmentation.members.dictionary import FORMAT, MAX_ATOMS, Atoms
from nucleiflow.segmentation.preparation import MIRRORED_PX
from nucleiflow.settings import Settings
from nucleiflow.training.prepared import prepared

PATCHES_PER_FIELD = 2000
FOUNDING_PATCHES = 5000


def labelled_patches(
    fields: Iterable[LabelledField], side_px: int, settings: Settings
) -> tuple[np.ndarray, np.ndarray]:
    """A seeded sample of small squares from labelled fields.

    Args:
        fields: Each gives PATCHES_PER_FIELD.
        side_px: The squares' side, in analysis pixels.
        settings: Their recipe makes the local contrast.

    Returns:
        The contrast, and the labels as 0 or 1: each float32 (patches, side_px * side_px).
    """
    rng, samples = np.random.default_rng(0), []
    for field in fields:
        rgb, labels = field.read()
        image = InspectedImage.of(rgb, field.mpp, settings)
        grid = image.grid
        nuclear = resample_image(np.dstack([np.uint8(255) * (labels > 0)] * 3), grid)[..., 0] > 127
        _, patch = prepared(image, settings)
        contrast = patch.contrast[MIRRORED_PX:, MIRRORED_PX:][: grid.shape[0], : grid.shape[1]]
        windows = sliding_window_view(np.stack([contrast, nuclear]), (side_px, side_px), (1, 2))
        rows, columns = rng.integers(windows.shape[1:3], size=(PATCHES_PER_FIELD, 2)).T
        samples.append(windows[:, rows, columns].reshape(2, PATCHES_PER_FIELD, -1))
    looks, labels = rng.permutation(np.concatenate(samples, 1), axis=1).astype(np.float32)
    if not labels.any():
        raise InputError("The sampled patches hold no labelled nuclei. Check the label images.")
    return looks, labels


def learn(looks: np.ndarray, labels: np.ndarray, similarity: float, iterations: int, step: float) -> Atoms:
    """Founds atoms, then moves each towards the patches that share its labels and away from opposite ones.

    Args:
        looks: The contrast from `labelled_patches`.
        labels: Its labels.
        similarity: The least likeness of labels that counts as shared, on a scale from -1 to 1 (theta).
        iterations: How often the atoms are moved.
        step: The share of the way that an atom moves each time (tau).
    """
    atoms, atom_labels = _founded(looks[:FOUNDING_PATCHES], labels[:FOUNDING_PATCHES], similarity)
    for _ in range(iterations):
        nearest = pairwise_distances_argmin(looks, atoms)
        for atom in np.unique(nearest):
            own_looks, own_labels = looks[nearest == atom], labels[nearest == atom]
            agreement = _similarity(own_labels, atom_labels[atom] >= 0.5)
            pulls = [(1, own_looks[agreement >= similarity]), (-1, own_looks[agreement < 0])]
            atoms[atom] += step * sum(
                sign * (group.mean(0) - atoms[atom]) for sign, group in pulls if len(group)
            )
            atom_labels[atom] = own_labels.mean(0)
    side = round(looks.shape[1] ** 0.5)
    return Atoms(atoms.reshape(-1, side, side), atom_labels.reshape(-1, side, side) >= 0.5)


def save(atoms: Atoms, path: Path) -> None:
    """Writes `atoms` to `path`, as `load_atoms` reads them."""
    with written_whole(path) as partial, partial.open("wb") as file:
        np.savez(file, nucleiflow_dictionary=FORMAT, looks=atoms.looks, labels=atoms.labels)


def _similarity(labels: np.ndarray, others: np.ndarray) -> np.ndarray:
    return 1 - 2 * np.abs(labels - others).mean(-1)


def _founded(looks: np.ndarray, labels: np.ndarray, similarity: float) -> tuple[np.ndarray, np.ndarray]:
    """Each patch joins the atom whose labels are most like its own, or founds one."""
    sums, sizes = np.zeros((2, MAX_ATOMS, looks.shape[1]), np.float32), np.zeros((MAX_ATOMS, 1), np.float32)
    count = 0
    for look, label in zip(looks, labels, strict=True):
        likeness = _similarity(sums[1, :count] / sizes[:count], label)
        founds = count < MAX_ATOMS and likeness.max(initial=-np.inf) < similarity
        atom = count if founds else likeness.argmax()
        sums[:, atom] += look, label
        sizes[atom] += 1
        count += founds
    return sums[0, :count] / sizes[:count], sums[1, :count] / sizes[:count]
