"""Trains or fine-tunes the network on labelled fields."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import torch
from rich.progress import track

from nucleiflow.evaluation.fields import LabelledField
from nucleiflow.segmentation.members.network_file import SHIPPED_WEIGHTS
from nucleiflow.training import onnx_file
from nucleiflow.training.batches import batch, loss
from nucleiflow.training.crops import Crops
from nucleiflow.training.model import NucleusNet
from nucleiflow.training.optimise import BATCH, optimise
from nucleiflow.training.targets import TrainingField, glass_of, training_field

SCRATCH_RATE, FINE_TUNING_RATE = 0.01, 0.002
CALIBRATION_CROPS = 64


def train(
    sets: Sequence[Sequence[LabelledField]],
    shares: Sequence[float],
    out: Path,
    steps: int,
    from_scratch: bool,
) -> None:
    """Trains the network. The same call resumes from a checkpoint, which lies beside `out` until the end.

    Args:
        sets: The fields of each data set.
        shares: Each set's share of the crops, in any unit.
        out: The ONNX file to write.
        steps: The number of batches.
        from_scratch: Whether to start from random weights, not from the shipped ones.
    """
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    network = NucleusNet() if from_scratch else onnx_file.load(SHIPPED_WEIGHTS)
    crops = Crops([_training_fields(fields) for fields in sets], shares)
    run = hashlib.sha256(repr((sets, shares, steps, from_scratch)).encode()).hexdigest()[:8]
    checkpoint = out.with_suffix(f".{run}.pt")
    out.parent.mkdir(parents=True, exist_ok=True)
    rate = SCRATCH_RATE if from_scratch else FINE_TUNING_RATE
    losses = optimise(network, lambda step: loss(network, batch(crops, BATCH, step)), steps, rate, checkpoint)
    for _ in track(losses, "Training", steps):
        pass
    onnx_file.save(network, batch(crops, CALIBRATION_CROPS, steps).density, out, has_types=not from_scratch)
    checkpoint.unlink()


def _training_fields(fields: Sequence[LabelledField]) -> list[TrainingField]:
    glass = glass_of(field.read()[0] for field in fields)
    return [training_field(*field.read(), field.mpp, glass) for field in track(fields, "Reading")]
