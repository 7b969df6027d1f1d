"""Trains or fine-tunes the network on the user's fields."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import torch

from nucleiflow.core.progress import with_progress
from nucleiflow.segmentation.members.network_file import SHIPPED_WEIGHTS, open_network
from nucleiflow.settings import Settings
from nucleiflow.training.network import onnx_file
from nucleiflow.training.network.batches import batch, loss
from nucleiflow.training.network.crops import Crops
from nucleiflow.training.network.fine_tuning import FineTuning
from nucleiflow.training.network.model import NucleusNet
from nucleiflow.training.network.optimise import BATCH, optimise
from nucleiflow.training.network.targets import TrainingField
from nucleiflow.training.network.user_fields import UserField, as_training_field, uncorrected_tissue

SCRATCH_RATE, FINE_TUNING_RATE = 0.01, 0.002
CALIBRATION_CROPS = 64


def train(
    fields: Sequence[UserField], settings: Settings, out: Path, steps: int, keep: float, from_scratch: bool
) -> None:
    """Trains the network. The same call resumes from a checkpoint, which lies beside `out` until the end.

    Args:
        fields: What it learns from.
        settings: Their recipe has a network, whose weights are the start.
        out: The ONNX file to write.
        steps: The number of batches.
        keep: How firmly the start's behaviour is kept: 1 is usual, and 0 is not at all.
        from_scratch: Whether to start from random weights instead.
    """
    taught = [as_training_field(field, settings) for field in with_progress(fields, "Reading")]
    start = open_network(settings.segmentation)
    checkpoint = out.with_suffix(f".{_digest(taught, steps, keep, from_scratch or start.digest)}.pt")
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    if from_scratch:
        network, crops, has_types = NucleusNet(), Crops([taught], [1]), False
        inputs = batch(crops, CALIBRATION_CROPS, steps).density
        losses = optimise(
            network, lambda step: loss(network, batch(crops, BATCH, step)), steps, SCRATCH_RATE, checkpoint
        )
    else:
        network = onnx_file.load(settings.segmentation.network_weights or SHIPPED_WEIGHTS)
        has_types = start.facts.typing is not None
        tuning = FineTuning(network, taught, uncorrected_tissue(fields), steps, keep, start)
        inputs = tuning.typical_inputs(CALIBRATION_CROPS)
        losses = optimise(network, tuning.loss, steps, FINE_TUNING_RATE, checkpoint)
    for _ in with_progress(losses, "Training", steps):
        pass
    with _quietly():
        onnx_file.save(network, inputs, out, has_types)
    checkpoint.unlink()


@contextmanager
def _quietly() -> Iterator[None]:
    """ONNX Runtime's quantiser prints its progress, and advice that is not for our users."""
    logging.disable(logging.WARNING)
    try:
        with redirect_stdout(None):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _digest(fields: Sequence[TrainingField], *options: object) -> str:
    """Changes with the labels, so that a checkpoint from before they were mended is not resumed."""
    running = hashlib.sha256(repr(options).encode())
    for field in fields:
        running.update(field.rgb.tobytes() + field.maps.tobytes())
    return running.hexdigest()[:8]
