"""Takes a batch of slides as far as the rule that calls this."""

import sys
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

snakemake: Any = globals()["snakemake"]
sys.path.append(snakemake.params.places["library"])

from nucleiflow.cohort.job import run_job  # noqa: E402

with Path(snakemake.log[0]).open("w") as log, redirect_stderr(log):
    last_stage = "report" if snakemake.rule == "publish" else snakemake.rule
    run, batch = snakemake.wildcards.run, snakemake.wildcards.batch
    failures = run_job(Path(snakemake.params.places["out"]), run, batch, last_stage, snakemake.threads)
    print(*failures, sep="\n", file=log)
sys.exit(1 if failures else 0)
