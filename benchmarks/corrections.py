"""What fine-tuning gains on the user's tissue, and what it changes on other tissue.

    python benchmarks/corrections.py NUCLEI_DIR [STEPS]

NUCLEI_DIR holds the labelled folders consep, cpm17 and monuseg-train. The network is fine-tuned on every
fourth field of consep, with each --keep, and the weights are thrown away.
"""

import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from nucleiflow.api.segment import find_nuclei
from nucleiflow.evaluation.fields import LabelledField, read_fields
from nucleiflow.evaluation.scores import MATCHING_IOU, mean_scores, overlaps, score
from nucleiflow.segmentation import type_head
from nucleiflow.settings import Settings
from nucleiflow.settings.loading import load_settings
from nucleiflow.training.network.train import train


class Typed(NamedTuple):
    labels: np.ndarray
    types: np.ndarray


def analyse(fields: Sequence[LabelledField], settings: Settings) -> list[Typed]:
    head = type_head(settings)
    assert head
    found = (find_nuclei(field.read_image(), field.mpp, settings) for field in fields)
    return [Typed(labels, (looks @ head.weights + head.biases).argmax(1)) for labels, looks, _ in found]


def row(fields: Sequence[LabelledField], before: list[Typed], after: list[Typed]) -> str:
    means = mean_scores(
        [score(field.read()[1], one.labels) for field, one in zip(fields, after, strict=True)]
    )
    changes, retyped = [], []
    for old, new in zip(before, after, strict=True):
        changes.append(len(new.types) / len(old.types) - 1)
        pairs = overlaps(old.labels, new.labels)
        matches = pairs.shared > MATCHING_IOU * pairs.unions
        retyped += list(old.types[pairs.rows[matches]] != new.types[pairs.columns[matches]])
    worst = max(changes, key=abs)
    return (
        f"{means.aji:.3f} / {means.pq:.3f} | {np.mean(changes):+.1%} | {worst:+.0%} | {np.mean(retyped):.1%}"
    )


def main(folder: Path, steps: int) -> None:
    consep = read_fields(folder / "consep")
    sets = {"consep, held out": [field for field in consep if field not in consep[::4]]}
    sets |= {name: read_fields(folder / name) for name in ("cpm17", "monuseg-train")}
    before = {name: analyse(fields, Settings()) for name, fields in sets.items()}
    print("| Fields | Network | AJI / PQ | Change in count | In the worst field | Types changed |")
    for name, fields in sets.items():
        print(f"| {name} ({len(fields)}) | shipped | {row(fields, before[name], before[name])} |", flush=True)
    for keep in (1, 0.3, 0):
        with TemporaryDirectory() as scratch:
            out, started = Path(scratch) / "tuned.onnx", time.process_time()
            train(consep[::4], Settings(), out, steps, keep, from_scratch=False)
            print(f"{steps} steps took {time.process_time() - started:.0f} CPU seconds")
            tuned = load_settings(None, [f"segmentation.network_weights={out}"])
            for name, fields in sets.items():
                print(
                    f"| {name} | --keep {keep} | {row(fields, before[name], analyse(fields, tuned))} |",
                    flush=True,
                )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1000)
