"""Reproduces the shipped weights from the open data sets. `nucleiflow train network` fine-tunes them.

    python scripts/train_network.py DATA_DIR first.onnx OUT_DIR

docs/model-card.md says what DATA_DIR holds, and where first.onnx is. The same command resumes.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from open_sets import MarkedField, as_h_and_e, marked_set, outlined_set, unlabelled_set
from scipy.optimize import minimize_scalar
from torch.nn import functional

from nucleiflow.core.progress import with_progress
from nucleiflow.evaluation.labelled_set import TRAINING_SPLITS
from nucleiflow.training.network import onnx_file
from nucleiflow.training.network.augment import augmented
from nucleiflow.training.network.batches import Painter, batch, loss
from nucleiflow.training.network.crops import Crops
from nucleiflow.training.network.drawn_fields import drawn_field
from nucleiflow.training.network.edges import edge_loss
from nucleiflow.training.network.hard_nuclei import HardCrops, with_pale_nuclei
from nucleiflow.training.network.immunostain import immunostained
from nucleiflow.training.network.model import NucleusNet
from nucleiflow.training.network.optimise import BATCH, optimise
from nucleiflow.training.network.point_outlines import network_view, outlined, with_misses_stressed
from nucleiflow.training.network.pointing import PointingNet
from nucleiflow.training.network.rehearsal import Rehearsal
from nucleiflow.training.network.targets import TrainingField

# The pixel size at which each outlined set's nuclei are of ordinary size.
OUTLINED_MPP = {"nuinsseg": 0.17, "tnbc": 0.25, "dsb2018-colour": 0.27}
MARKED_SETS = ("brca-m2c", "endonuke")
DRAWN_FIELDS, CALIBRATION_CROPS = 400, 96
HE_SHARES = {"nuinsseg": 32, "tnbc": 12, "dsb2018-colour": 3, "brca-m2c": 40, "endonuke": 5, "drawn": 8}
HDAB_SHARES = {"nuinsseg": 10, "tnbc": 16, "brca-m2c": 40, "drawn": 4, "endonuke in DAB": 28, "deepliif": 2}
HARD_SHARES = {"nuinsseg": 30, "tnbc": 14, "dsb2018-colour": 3, "brca-m2c": 40, "endonuke": 5, "drawn": 8}
EDGE_SHARES = {"nuinsseg": 20, "tnbc": 18, "brca-m2c": 30, "drawn": 10, "kather2016": 22}


class Round(NamedTuple):
    """A stretch of training. The network as it stands outlines the marked nuclei afresh before each."""

    steps: int
    rate: float
    shares: dict[str, int]  # of the crops
    paint: Painter = augmented
    writes: str | None = None
    calibrates: bool = False  # the confidence of types
    after: int | None = None  # the round whose weights it starts from, if not the one before
    lesson: Literal["labels", "edges", "hard nuclei"] = "labels"


ROUNDS = (
    Round(3_000, 0.004, HE_SHARES),
    Round(30_000, 0.004, HE_SHARES, calibrates=True),
    Round(7_000, 0.003, HDAB_SHARES, immunostained, "network_hdab.onnx"),
    Round(2_200, 0.001, EDGE_SHARES, calibrates=True, after=2, lesson="edges"),
    Round(12_000, 0.0025, HARD_SHARES, with_pale_nuclei, lesson="hard nuclei"),
    Round(1_500, 0.0007, EDGE_SHARES, writes="network.onnx", calibrates=True, lesson="edges"),
)


def main(data: Path, first_weights: Path, out: Path) -> None:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    out.mkdir(parents=True, exist_ok=True)
    network = onnx_file.load(first_weights)
    for number, one in enumerate(ROUNDS, 1):
        finished = out / f"round-{number}.pt"
        if not finished.exists():
            if one.after:
                network.load_state_dict(torch.load(out / f"round-{one.after}.pt"))
            run(one, network, data, out, 1_000_000 * number)
            torch.save(network.state_dict(), finished)
        network.load_state_dict(torch.load(finished))


def run(one: Round, network: NucleusNet, data: Path, out: Path, seed: int) -> None:
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    sets, shares = {name: training_set(name, network, data, seed) for name in one.shares}, one.shares.values()
    pupil, crops, rehearsal = network, Crops([*sets.values()], [*shares]), Rehearsal(network)
    if one.lesson == "hard nuclei":
        sets |= {name: [*map(with_misses_stressed, sets[name])] for name in MARKED_SETS}
        pupil, crops = PointingNet(network), HardCrops([*sets.values()], [*shares])

    def loss_at(step: int) -> torch.Tensor:
        if isinstance(pupil, PointingNet):
            return pupil.loss(crops, seed + step, one.paint)
        if one.lesson == "edges":
            return edge_loss(rehearsal, crops, seed + step)
        return loss(network, batch(crops, BATCH, seed + step, one.paint))

    losses = optimise(pupil, loss_at, one.steps, one.rate, out / f"{seed}.partial.pt")
    for _ in with_progress(losses, "Training", one.steps):
        pass
    network.load_state_dict(pupil.state_dict(), strict=False)
    if one.calibrates:
        calibrate(network, list(marked_set(data / "types/brca-m2c", TRAINING_SPLITS)))
    if one.writes:
        onnx_file.save(network, batch(crops, CALIBRATION_CROPS, 0, one.paint).density, out / one.writes)


def training_set(name: str, teacher: NucleusNet, data: Path, seed: int) -> list[TrainingField]:
    match name:
        case "drawn":
            return [drawn_field(seed + i) for i in range(DRAWN_FIELDS)]
        case "brca-m2c":
            return [outlined(teacher, *field) for field in marked_set(data / "types/brca-m2c")]
        case "endonuke":
            return [outlined(teacher, *as_h_and_e(field)) for field in marked_set(data / "ihc/endonuke")]
        case "endonuke in DAB":
            recoloured = training_set("endonuke", teacher, data, seed)
            return [
                replace(field, rgb=real.rgb, glass=real.glass, is_immunostained=True)
                for field, real in zip(recoloured, marked_set(data / "ihc/endonuke"), strict=True)
            ]
        case "kather2016":
            return unlabelled_set(sorted((data / "tissue/kather2016").glob("*.jpg"))[::4], 0.495)
        case "deepliif":
            return [replace(one, is_immunostained=True) for one in outlined_set(data / "ihc/deepliif", 0.25)]
    return outlined_set(data / "nuclei" / name, OUTLINED_MPP[name])


@torch.no_grad()
def calibrate(network: NucleusNet, fields: Sequence[MarkedField]) -> None:
    """Scales the logits of types by the factor that best explains `fields`, which it was not trained on."""
    parts = []
    for field in fields:
        image = network_view(field.rgb, field.glass, field.points)
        centres = torch.from_numpy(field.points + 0.5).float() / torch.tensor(image.shape[:1:-1]) - 1
        parts.append(network.types(network.appearance_at(network.eval()(image)[1], centres[None]))[0])
    logits, truth = torch.cat(parts), torch.from_numpy(np.vstack([field.types for field in fields]).argmax(1))
    factor = minimize_scalar(lambda x: functional.cross_entropy(x * logits, truth).item(), bounds=(0.1, 3)).x
    for parameter in network.types.parameters():
        parameter.mul_(factor)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
