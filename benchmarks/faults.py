"""Kills a run at random moments and fills its disk, and checks that the same command then recovers.

Recovered means exit status 0, and the same bytes in cohort.csv and every data file as an undisturbed run.
The full disk is a small tmpfs in a mount namespace of its own, so it needs Linux and `unshare`.
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.verification import faults_in_slide
from nucleiflow.demo import write_slide

COMPARED = ("cohort.csv", "slides/*/nuclei.*", "slides/*/regions.csv", "slides/*/rois.nfroi")
OWN_MOUNTS = ["unshare", "--mount", "--map-root-user"]


def start(slides: Path, out: Path, batch_mb: float) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "nucleiflow", "run", str(slides), "--out", str(out), "--cores", "1"]
    command += ["--set", "tile_px=256", "--set", f"run.batch_mb={batch_mb}"]
    with (slides.parent / "runs.log").open("a") as log:
        return subprocess.Popen(command, stdout=log, stderr=log, text=True, start_new_session=True)


def outcome(out: Path) -> dict[Path, bytes]:
    return {path.relative_to(out): path.read_bytes() for pattern in COMPARED for path in out.glob(pattern)}


def is_sound(out: Path) -> bool:
    """At any moment, whatever is published is whole."""
    folder = OutputFolder(out)
    return not any(any(faults_in_slide(folder.slides / name)) for name in folder.published())


def kill(run: subprocess.Popen[str], with_jobs: bool) -> None:
    with suppress(ProcessLookupError):
        (os.killpg if with_jobs else os.kill)(run.pid, signal.SIGKILL)
    run.wait()


def fill_disk(run: subprocess.Popen[str], out: Path) -> int:
    """Takes all the room from the moment that tiles are being segmented until the run gives up."""
    while run.poll() is None and not any(out.glob(".nucleiflow/work/*/segment/*.partial")):
        time.sleep(0.02)
    ballast = out.parent / "ballast"
    with ballast.open("wb", buffering=0) as file:
        while run.poll() is None:
            try:
                file.write(bytes(1 << 20))
            except OSError:
                time.sleep(0.02)
    ballast.unlink()
    return run.returncode


def try_faults(root: Path, kills: int, full_disk: bool, staged: bool, seed: int) -> list[bool]:
    slides = root / "slides"
    slides.mkdir()
    for index, shape in enumerate([(256, 320), (320, 256), (768, 1024)]):
        write_slide(slides / f"s{index}.svs", shape=shape, seed=index)
    batch_mb = (slides / "s2.svs").stat().st_size / 1e6 if staged else 500

    def undisturbed(out: Path) -> float:
        begun = time.monotonic()
        if start(slides, out, batch_mb).wait():
            raise click.ClickException((root / "runs.log").read_text())
        return time.monotonic() - begun

    duration_s = undisturbed(root / "reference")
    if "Compiling" in (root / "runs.log").read_text():
        duration_s = undisturbed(root / "compiled")
    expected = outcome(root / "reference")

    def recovers(out: Path, fault: str) -> bool:
        is_well = is_sound(out) and start(slides, out, batch_mb).wait() == 0 and outcome(out) == expected
        click.echo(f"{fault}: {'recovered' if is_well and is_sound(out) else 'NOT RECOVERED'}")
        return is_well and is_sound(out)

    results = []
    chance = random.Random(seed)
    for index in range(kills):
        moment_s = duration_s * (index + chance.random()) / kills  # One in each part of the run.
        with_jobs = index % 2 == 1
        out = root / f"killed{index}"
        run = start(slides, out, batch_mb)
        time.sleep(moment_s)
        kill(run, with_jobs)
        who = "the run and its jobs" if with_jobs else "the run but not its jobs"
        results.append(recovers(out, f"kill -9 of {who} at {moment_s:.1f} of {duration_s:.1f} s"))
        kill(run, with_jobs=True)
    if full_disk:
        disk = root / "disk"
        disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], check=True)
        status = fill_disk(start(slides, disk / "out", batch_mb), disk / "out")
        results.append(recovers(disk / "out", f"full disk, exit status {status}") and status != 0)
        subprocess.run(["umount", "--lazy", disk], check=True)
    return results


@click.command(help=__doc__)
@click.option("--kills", default=30, show_default=True)
@click.option("--full-disk/--no-full-disk", default=True)
@click.option("--staged/--batched", default=True, help="Whether one slide has a job for each stage.")
@click.option("--seed", default=0)
@click.option("--in-namespace", is_flag=True, hidden=True)
def main(kills: int, full_disk: bool, staged: bool, seed: int, in_namespace: bool) -> None:
    if full_disk and not in_namespace:
        os.execvp(OWN_MOUNTS[0], [*OWN_MOUNTS, sys.executable, *sys.argv, "--in-namespace"])
    with tempfile.TemporaryDirectory() as root:
        results = try_faults(Path(root), kills, full_disk, staged, seed)
        if not all(results):
            click.echo((Path(root) / "runs.log").read_text())
    click.echo(f"Recovered from {sum(results)} of {len(results)} faults.")
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
