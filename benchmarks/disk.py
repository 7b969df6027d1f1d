"""What a default run leaves on disk, file by file, beside an earlier release.

    python benchmarks/disk.py SLIDE [--earlier PATH/TO/ITS/nucleiflow]

Run it twice, so that the kernels are cached. It also times a rerun that adds cell types.
"""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import click

OURS = sys.executable, "-m", "nucleiflow"
LISTED = "nuclei.csv", "nuclei.parquet", "nuclei.geojson.gz", "appearance.arrow", "rois.nfroi", "report.html"
WORKING, OTHER, ALL = "working files", "other files", "all"


def run(command: tuple[str, ...], slide: Path, out: Path, *options: str) -> float:
    """Returns the CPU seconds."""
    before = os.times()
    subprocess.run(
        [*command, "run", slide, "--out", out, "--cores=1", *options], check=True, capture_output=True
    )
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def bytes_in(out: Path) -> Counter[str]:
    sizes = Counter[str]()
    for path in filter(Path.is_file, out.rglob("*")):
        kind = WORKING if ".nucleiflow" in path.parts else path.name if path.name in LISTED else OTHER
        sizes.update(dict.fromkeys([kind, ALL], path.stat().st_size))
    return sizes


@click.command(help=__doc__)
@click.argument("slide", type=Path)
@click.option("--earlier", help="The `nucleiflow` command of another installation.")
def main(slide: Path, earlier: str | None) -> None:
    commands = ({"earlier": (earlier,)} if earlier else {}) | {"ours": OURS}
    with TemporaryDirectory() as scratch:
        cpu_s = {name: run(command, slide, Path(scratch, name)) for name, command in commands.items()}
        sizes = {name: bytes_in(Path(scratch, name)) for name in commands}
        rerun_s = run(OURS, slide, Path(scratch, "ours"), "--set=types.model=builtin")
    print(f"{'MB':<20}", *(f"{name:>8}" for name in commands))
    for kind in (*LISTED, WORKING, OTHER, ALL):
        print(f"{kind:<20}", *(f"{sizes[name][kind] / 1e6:8.1f}" for name in commands))
    print(f"{'CPU s':<20}", *(f"{seconds:8.1f}" for seconds in cpu_s.values()))
    print(f"Adding cell types takes {rerun_s:.1f} CPU s.")
    if earlier:
        print(f"Ours leaves {sizes['ours'][ALL] / sizes['earlier'][ALL]:.2f} of the earlier release's bytes.")


if __name__ == "__main__":
    main()
