"""Starts Snakemake on the packaged workflow, in this process, so that killing the command kills the run."""

import gc
import io
import json
import logging
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr
from importlib.util import find_spec
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import Any

import nucleiflow
from nucleiflow.cohort.folder import OutputFolder
from nucleiflow.cohort.planner import check_request
from nucleiflow.errors import InputError
from nucleiflow.settings import Settings

_PROFILES = ("local", "slurm")


def workflow_folder() -> Path:
    """In the package if it came as a wheel, else the checkout."""
    package = Path(nucleiflow.__file__).parent
    return package / "snakemake_files" if (package / "snakemake_files").is_dir() else package.parents[1]


def launch(
    inputs: Sequence[Path],
    out: Path,
    settings: Settings,
    cores: int | None = None,
    profile: str | None = None,
    snakemake_args: Sequence[str] = (),
) -> int:
    """Returns the exit status."""
    folder = OutputFolder(out.absolute())
    check_request(inputs, folder, settings)
    arguments = [
        *("--snakefile", str(workflow_folder() / "Snakefile")),
        *("--profile", _profile(profile or "local")),
        *(("--cores", str(cores)) if cores else ()),
    ]
    config = {"slides": [str(path.absolute()) for path in inputs], "out": str(folder.root)}
    is_dry = not {"--dry-run", "-n"}.isdisjoint(snakemake_args)
    try:
        with (
            TemporaryDirectory() if is_dry else nullcontext(folder.state) as workdir,
            _config_file(config | settings.model_dump(mode="json"), Path(workdir)) as file,
        ):
            if "{" not in str(workdir):  # Snakemake cannot work in a folder with a brace in its path.
                arguments += ["--directory", str(workdir)]
            arguments += ["--configfile", file, "--replace-workflow-config", *snakemake_args]
            return _snakemake(arguments, is_quiet=not profile and not snakemake_args)
    except OSError as error:
        raise InputError(f"Cannot write to {error.filename or out}: {error.strerror}.") from error


def _profile(name: str) -> str:
    if name == "slurm" and not find_spec("snakemake_executor_plugin_slurm"):
        raise InputError(
            "The slurm profile needs a Snakemake plugin. Install nucleiflow with its `slurm` extra."
        )
    if name == "slurm" and not shutil.which("sbatch"):
        raise InputError(
            "The slurm profile needs `sbatch` on the PATH. Run this on the cluster's login node."
        )
    return str(workflow_folder() / "config" / "profiles" / name) if name in _PROFILES else name


@contextmanager
def _config_file(config: dict[str, Any], folder: Path) -> Iterator[str]:
    """Jobs on a cluster read it too, so it cannot lie in this machine's temporary folder."""
    folder.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile("w", prefix="config-", suffix=".json", dir=folder) as file:
        json.dump(config, file)
        file.flush()
        yield file.name


def _snakemake(arguments: list[str], is_quiet: bool) -> int:
    gc.set_threshold(100_000)  # Else a short run keeps searching Snakemake's modules for garbage.
    from snakemake.cli import args_to_api, parse_args
    from snakemake.logging import logger

    if is_quiet:  # The jobs report their own progress. `--quiet` would hide errors too.
        logger.addFilter(lambda record: record.levelno >= logging.WARNING)
    try:
        with redirect_stderr(io.StringIO() if is_quiet else sys.stderr):
            parser, options = parse_args(arguments)
    except SystemExit as stop:  # Snakemake has said what is wrong with the call, or shown its help.
        return 2 if stop.code else 0
    for name in ("report", "conda_prefix"):  # These would start at Snakemake's hidden working directory.
        if getattr(options, name):
            setattr(options, name, Path(getattr(options, name)).absolute())
    try:
        return 0 if args_to_api(options, parser) else 1
    except SystemExit as stop:
        return int(stop.code or 0)
    finally:
        gc.freeze()  # Likewise at exit.
