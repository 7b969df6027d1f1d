"""Writes the cohort's table and report."""

import shutil
import sys
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

snakemake: Any = globals()["snakemake"]
sys.path.append(snakemake.params.places["library"])

from nucleiflow.cohort.folder import OutputFolder  # noqa: E402
from nucleiflow.workflow.closing import close_run  # noqa: E402

with Path(snakemake.log[0]).open("w") as log, redirect_stderr(log):
    folder = OutputFolder(Path(snakemake.params.places["out"]))
    close_run(folder, snakemake.wildcards.run)
    shutil.copyfile(folder.table, snakemake.output.table)
    shutil.copyfile(folder.report, snakemake.output.page)
