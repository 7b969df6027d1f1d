"""Starts Snakemake on the packaged workflow."""

import io
import json
import shutil
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stderr
from importlib.util import find_spec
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
    arguments = ["--snakefile", nucleiflow.SNAKEFILE, *(("--cores", str(cores)) if cores else ())]
    is_ours = profile in (None, "local", "slurm")
    arguments += [
        "--profile",
        str(home / "config" / "profiles" / (profile or "local")) if is_ours else str(profile),
    ]
    if "--directory" in snakemake_args or "-d" in snakemake_args:
        raise InputError("Snakemake works in the output folder, so leave out --directory. Use --out.")
    try:
        with (
            nullcontext(folder.state)
            if _ONLY_READ.isdisjoint(snakemake_args)
            else TemporaryDirectory() as state
        ):
            watch = _watch_slurm(Path(state)) if profile == "slurm" else None
            suit_host(folder.root, Path(state))
            if watch and not watch.has_accounting:  # The plugin would take sacct, and wait for ever.
                arguments += ["--slurm-status-command", "squeue"]
            if "{" not in str(state):  # Snakemake cannot work in a folder with a brace in its path.
                arguments += ["--directory", str(state)]
            # Jobs on a cluster read the file too, so it cannot lie in this machine's temporary folder.
            with NamedTemporaryFile("w", prefix="config-", suffix=".json", dir=state) as file:
                json.dump(config | settings.model_dump(mode="json"), file)
                file.flush()
                arguments += [
                    "--configfile",
                    file.name,
                    "--replace-workflow-config",
                    *_anchored(snakemake_args),
                ]
                return supervise(
                    arguments, not profile and not snakemake_args, folder, watch, settings.run.retries
                )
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
    return slurm.Watch(Path.cwd() if "{" in str(workdir) else workdir)


def _anchored(arguments: Sequence[str]) -> list[str]:
    """These paths would else start at Snakemake's hidden working directory."""
    options = ("--report", "--conda-prefix")
    split = [
        part
        for one in arguments
        for part in (one.split("=", 1) if one.partition("=")[0] in options else [one])
    ]
    pairs = zip(["", *split], split, strict=False)
    return [
        str(Path(one).absolute()) if before in options and one[:1] != "-" else one for before, one in pairs
    ]
