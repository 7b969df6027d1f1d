import os
import subprocess
import sys

JOB = """
import pathlib, sys
from nucleiflow.core.kernel_cache import compiling_once

with compiling_once(pathlib.Path(sys.argv[1]), warms_cache=False):
    from nucleiflow.core.kernel import kernel

    @kernel
    def double(number):
        return 2 * number

    print(double(21))
"""


def test_jobs_with_no_writable_cache_start_together_and_one_compiles(tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    unwritable = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "job.py" / "below a file")}
    command = [sys.executable, tmp_path / "job.py", tmp_path / "fallback"]
    jobs = [subprocess.Popen(command, env=unwritable, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    loaded, compiled = sorted(job.communicate()[0] for job in jobs)
    assert loaded == "42\n" and compiled.startswith("Compiling") and compiled.endswith("42\n")
    assert len(list(tmp_path.glob("fallback/*/*/*double*.nbc"))) == 1
