"""Starts Snakemake on the packaged workflow."""

import io
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, redirect_stderr
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

import nucleiflow
from nucleiflow.cohort.inputs.discovery import discover
from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.core.host import suit_host
from nucleiflow.errors import InputError
from nucleiflow.settings import Settings
from nucleiflow.workflow import slurm
from nucleiflow.workflow.supervision import supervise

_PROFILES = None, "local", "slurm"
_ONLY_READ = {"-n", "--dry-run", "--dryrun", "--dag", "--rulegraph", "--filegraph", "--list-rules", "--lint"}


def launch(
    inputs: Sequence[Path],
    out: Path,
    settings: Settings,
    cores: int | None = None,
    profile: str | None = None,
    snakemake_args: Sequence[str] = (),
) -> int:
    """Runs the workflow, and returns the exit status.

    Args:
        inputs: Slides, folders and sample sheets.
        out: The output folder.
        settings: Of the run.
        cores: By default, all of this machine's.
        profile: `slurm`, or any Snakemake profile.
        snakemake_args: Passed on. Paths for `--report` and `--conda-prefix` start at the working directory.
    """
    folder, home = OutputFolder(out.absolute()), Path(nucleiflow.SNAKEFILE).parent
    if folder.is_in_use():
        folder.check_safe_for(inputs)
    else:
        with redirect_stderr(io.StringIO()):  # The run itself remarks on the sheets.
            discover(inputs, folder)  # A wrong first call leaves no folder behind.
    config = {"slides": [str(path.absolute()) for path in inputs], "out": str(folder.root)}
    ours = home / "config" / "profiles" / (profile or "local")
    arguments = [
        "--snakefile",
        nucleiflow.SNAKEFILE,
        "--profile",
        str(ours if profile in _PROFILES else profile),
    ]
    arguments += ["--cores", str(cores)] if cores else []
    only_reads, is_quiet = not _ONLY_READ.isdisjoint(snakemake_args), not profile and not snakemake_args
    try:
        with TemporaryDirectory() if only_reads else nullcontext(folder.state) as state:
            watch = _watch_slurm(Path(state)) if profile == "slurm" else None
            if watch and not watch.has_accounting:  # The plugin would take sacct, and wait for ever.
                arguments += ["--slurm-status-command", "squeue"]
            # Snakemake cannot work in a folder with a brace in its path. Jobs are known by that folder.
            if "{" in str(state) or {"--directory", "-d"} & set(snakemake_args):
                watch = None
            else:
                arguments += ["--directory", str(state)]
            suit_host(folder.root, Path(state))
            # Jobs on a cluster read the file too, so it cannot lie in this machine's temporary folder.
            with NamedTemporaryFile("w", prefix="config-", suffix=".json", dir=state) as file:
                json.dump(config | settings.model_dump(mode="json"), file)
                file.flush()
                arguments += ["--configfile", file.name, "--replace-workflow-config"]
                arguments += _anchored(snakemake_args)
                return supervise(arguments, is_quiet, folder, watch, settings.run.retries)
    except OSError as error:
        raise InputError(f"Cannot write to {error.filename or out}: {error.strerror}.") from error


def _watch_slurm(workdir: Path) -> slurm.Watch:
    if not find_spec("snakemake_executor_plugin_slurm"):
        raise InputError(
            "The slurm profile needs a Snakemake plugin. Install nucleiflow with its `slurm` extra."
        )
    if not shutil.which("sbatch"):
        raise InputError(
            "The slurm profile needs `sbatch` on the PATH. Run this on the cluster's login node."
        )
    return slurm.Watch(workdir)


def _anchored(arguments: Sequence[str]) -> Iterator[str]:
    """These paths would else start at Snakemake's hidden working directory."""
    options = "--report", "--conda-prefix"
    for before, argument in pairwise(["", *arguments]):
        option, _, value = argument.partition("=")
        if option in options and value:
            yield f"{option}={Path(value).absolute()}"
        else:
            yield str(Path(argument).absolute()) if before in options and argument[:1] != "-" else argument
