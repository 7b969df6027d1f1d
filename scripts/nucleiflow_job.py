"""Gives a rule's script this package, also in a conda environment, which has only its libraries."""

import sys
from pathlib import Path

_WORKFLOW = Path(__file__).parents[1]
sys.path.append(str(_WORKFLOW / "lib" if (_WORKFLOW / "lib").is_dir() else _WORKFLOW.parents[1]))

from nucleiflow.cohort.records.stages import EVERY_STAGE  # noqa: E402
from nucleiflow.workflow.isolation import run_job  # noqa: E402
from nucleiflow.workflow.neighbourhoods import measure_neighbourhoods  # noqa: E402
from nucleiflow.workflow.opening import open_run  # noqa: E402

__all__ = ["EVERY_STAGE", "measure_neighbourhoods", "open_run", "run_job"]
