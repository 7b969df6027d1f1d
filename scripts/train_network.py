"""Reproduces the shipped weights from the open data sets. `nucleiflow train network` fine-tunes them.

    python scripts/train_network.py NUCLEI_DIR network.onnx

NUCLEI_DIR holds the labelled folders nuinsseg, tnbc and dsb2018-colour.
"""

import sys
from dataclasses import replace
from pathlib import Path

from nucleiflow.evaluation.fields import read_fields
from nucleiflow.training.network import train

# Each set's share of the crops, and the pixel size at which its nuclei are of ordinary size.
SETS = {"nuinsseg": (0.62, 0.17), "tnbc": (0.26, 0.25), "dsb2018-colour": (0.12, 0.27)}
HELD_OUT = ("human_kidney", "human_lung", "human_pylorus", "human_melanoma", "05_")
STEPS = 20_000


def main(folder: Path, out: Path) -> None:
    sets = [
        [
            replace(f, mpp=mpp)
            for f in read_fields(folder / name, mpp)
            if not f.image.name.startswith(HELD_OUT)
        ]
        for name, (_, mpp) in SETS.items()
    ]
    train(sets, [share for share, _ in SETS.values()], out, STEPS, from_scratch=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
