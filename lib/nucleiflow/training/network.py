"""Trains or fine-tunes the network on labelled fields."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from rich.progress import track

from nucleiflow.evaluation.fields import LabelledField
from nucleiflow.segmentation.members.network import SHIPPED_WEIGHTS
from nucleiflow.training import onnx_file
from nucleiflow.training.crops import Crops, TrainingField, training_field
from nucleiflow.training.model import NucleusNet
from nucleiflow.training.optimise import batch, optimise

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
    for _ in track(optimise(network, crops, steps, rate, checkpoint), "Training", steps):
        pass
    onnx_file.save(network, batch(crops, CALIBRATION_CROPS)[0], out)
    checkpoint.unlink()


def _training_fields(fields: Sequence[LabelledField]) -> list[TrainingField]:
    # Many fields show no glass, so it is taken from the brightest fields of the set.
    brightest = [np.percentile(field.read()[0][::4, ::4].reshape(-1, 3), 99, axis=0) for field in fields]
    glass = np.percentile(brightest, 90, axis=0)
    return [training_field(*field.read(), field.mpp, glass) for field in track(fields, "Reading")]
