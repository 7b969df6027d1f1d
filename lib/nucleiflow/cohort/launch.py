"""Starts Snakemake on the packaged workflow, in this process, so that killing the command kills the run."""

import json
from collections.abc import Sequence
from contextlib import ExitStack, chdir
from importlib.util import find_spec
from pathlib import Path
from tempfile import NamedTemporaryFile

import nucleiflow
from nucleiflow.cohort.folder import OutputFolder
from nucleiflow.cohort.planner import check_request
from nucleiflow.errors import InputError
from nucleiflow.settings import Settings


def workflow_folder() -> Path:
    """The checkout when there is one, since an editable install's copy would go stale."""
    package = Path(nucleiflow.__file__).parent
    return package / "workflow" if (package / "workflow").is_dir() else package.parents[1]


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
        "--snakefile",
        str(workflow_folder() / "Snakefile"),
        "--profile",
        _profile(profile or "local"),
    ]
    if cores:
        arguments += ["--cores", str(cores)]
    if not profile and not snakemake_args:
        arguments += ["--quiet", "all"]
    config = {
        "slides": [str(path.absolute()) for path in inputs],
        "out": str(folder.root),
        **settings.model_dump(mode="json"),
    }
    with ExitStack() as stack:
        try:
            folder.state.mkdir(parents=True, exist_ok=True)
            # Jobs on a cluster read this file too, so it lies in the output folder.
            file = stack.enter_context(
                NamedTemporaryFile("w", prefix="config-", suffix=".json", dir=folder.state)
            )
            json.dump(config, file)
            file.flush()
        except OSError as error:
            raise InputError(f"Cannot write to {out}: {error.strerror}.") from error
        return _snakemake(
            [*arguments, "--replace-workflow-config", "--configfile", file.name, *snakemake_args]
        )


def _profile(name: str) -> str:
    if name == "slurm" and not find_spec("snakemake_executor_plugin_slurm"):
        raise InputError(
            "The slurm profile needs Snakemake's plugin. Install nucleiflow with its `slurm` extra."
        )
    packaged = workflow_folder() / "config" / "profiles"
    return str(packaged / name) if name in ("local", "slurm") else name


def _snakemake(arguments: list[str]) -> int:
    from snakemake.cli import main

    try:
        with chdir(Path.cwd()):
            main(arguments)
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0
