"""How far each feature and each summary moves when the same fields are scanned or stained otherwise.

    python benchmarks/feature_shifts.py LABELLED_DIR OUT [--only 20x ...]

Each 40x field is changed in each way, and all of them go through one `nucleiflow run` in OUT. A shift is the
mean of the fields' paired differences, over the standard deviation between the unchanged fields. Prints the
largest shifts, and writes all of them to OUT/summaries.csv and, for each column's median, OUT/features.csv.
"""

import argparse
import io
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from nucleiflow.evaluation.fields import read_fields
from nucleiflow.features.catalogue import COLUMNS, FLAGS, GROUPS, NUMERIC
from nucleiflow.stain.density import STAINS, UNMIX

Scan = tuple[Image.Image, float]  # with its micrometres per pixel
Change = Callable[[Scan], Scan]

FINEST_20X_MPP = 0.3
UNCHANGED = "unchanged"
# These describe the file, not the tissue.
NOT_MEASUREMENTS = {"mpp", "mpp_y", "width_px", "height_px", "compression_quality"}
NOT_MEASUREMENTS |= {column.name for column in GROUPS["Position"]}


def resampled(method: Image.Resampling, mpp: float | None = None) -> Change:
    """Resamples by `method` to `mpp`, or else to half the size."""

    def change(scan: Scan) -> Scan:
        image, fine_mpp = scan
        step = mpp / fine_mpp if mpp else 2
        width, height = (int(side / step) for side in image.size)
        return image.resize((width, height), method, (0, 0, width * step, height * step)), step * fine_mpp

    return change


def jpeg(quality: int, before: Change = lambda scan: scan, chroma: str = "4:2:0") -> Change:
    """Compresses at `quality` what `before` gives, with colour at the resolution `chroma`."""

    def change(scan: Scan) -> Scan:
        (image, mpp), file = before(scan), io.BytesIO()
        image.save(file, "JPEG", quality=quality, subsampling=chroma)
        return Image.open(file), mpp

    return change


def restained(haematoxylin: float, eosin: float) -> Change:
    """Scales the stains by `haematoxylin` and `eosin`, and what is neither by their geometric mean."""
    mix = UNMIX * (haematoxylin, eosin, np.sqrt(haematoxylin * eosin)) @ STAINS

    def change(scan: Scan) -> Scan:
        density = -np.log10(np.maximum(np.array(scan[0]), 1) / 255) @ mix
        return Image.fromarray(np.rint(255 * 10**-density).clip(0, 255).astype(np.uint8)), scan[1]

    return change


AVERAGED, LANCZOS = Image.Resampling.BOX, Image.Resampling.LANCZOS
CHANGES: dict[str, Change] = {
    "20x": resampled(AVERAGED),
    "20x Lanczos": resampled(LANCZOS),
    "20x 0.46": resampled(LANCZOS, 0.46),
    "20x 0.504": resampled(LANCZOS, 0.504),
    "20x JPEG 444": jpeg(80, resampled(LANCZOS, 0.504), "4:4:4"),
    "20x JPEG 420": jpeg(80, resampled(AVERAGED)),
    "40x 0.23": resampled(LANCZOS, 0.23),
    "40x 0.263": resampled(LANCZOS, 0.263),
    "JPEG 70": jpeg(70),
    "H 0.6": restained(0.6, 1),
    "H 1.6": restained(1.6, 1),
    "E 0.6": restained(1, 0.6),
    "E 1.6": restained(1, 1.6),
}


def run(folder: Path, changes: dict[str, Change], out: Path) -> pd.DataFrame:
    """Analyses in `out` the 40x fields of `folder` under `changes`. Gives rows by change and field."""
    rows, scans = [], out / "scans"
    scans.mkdir(parents=True, exist_ok=True)
    for field in read_fields(folder):
        if field.mpp < FINEST_20X_MPP:
            for name, change in changes.items():
                path = scans / f"{field.image.stem}-{name.replace(' ', '-')}.png"
                image, mpp = change((Image.fromarray(field.read()[0]), field.mpp))
                image.save(path, compress_level=1)
                rows.append((path.resolve(), path.stem, mpp, name, field.image.stem))
    sheet = pd.DataFrame(rows, columns=["path", "slide", "mpp", "change", "field"])
    sheet[["path", "slide", "mpp"]].to_csv(out / "sheet.csv", index=False)
    command = ["nucleiflow", "run", out / "sheet.csv", "--out", out / "results", "--cores", 1]
    subprocess.run([sys.executable, "-m", *map(str, command)], check=True, stdout=sys.stderr)
    cohort = pd.read_csv(out / "results" / "cohort.csv")
    return sheet[["slide", "change", "field"]].merge(cohort).set_index(["change", "field"])


def medians(slide: Path) -> pd.Series:
    """Of each column of the unflagged nuclei in the folder `slide`. A column of 0 and 1 gives its mean."""
    table = pd.read_parquet(slide / "nuclei.parquet", columns=list(NUMERIC))
    shares = table[[name for name in NUMERIC if COLUMNS[name].kind == "bool"]].mean()
    return shares.combine_first(table[~table[list(FLAGS)].any(axis=1)].median())[list(NUMERIC)]


def shifts(values: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """A row for each measurement of `values`, and a column for each change in `names`."""
    values = values.select_dtypes("number").drop(columns=list(NOT_MEASUREMENTS), errors="ignore")
    values = values.dropna(axis=1, how="all")
    before = values.loc[UNCHANGED]
    spread = before.std()  # where this is 0, no change gives an empty cell, and any other an infinite shift
    moved = {name: (values.loc[name] - before).mean() / spread for name in names}
    return (
        pd.DataFrame({"mean": before.mean(), "sd": before.std()}).round(5).join(pd.DataFrame(moved).round(2))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", action="append", choices=CHANGES)
    arguments = parser.parse_args()
    names, out = arguments.only or list(CHANGES), arguments.out
    cohort = run(arguments.folder, {UNCHANGED: lambda scan: scan} | {n: CHANGES[n] for n in names}, out)
    features = cohort["slide"].apply(lambda slide: medians(out / "results" / "slides" / slide))
    for title, values in {"summaries": cohort, "features": features}.items():
        table = shifts(values, names)
        table.to_csv(out / f"{title}.csv", index_label="column")
        print(f"\nThe largest shifts of {len(table)} {title}, on {len(values.loc[UNCHANGED])} fields")
        for name in names:
            largest = table[name].dropna().sort_values(key=abs, ascending=False)[:4]
            print(f"{name:<14}" + ", ".join(f"{column} {shift:+.2f}" for column, shift in largest.items()))


if __name__ == "__main__":
    main()
