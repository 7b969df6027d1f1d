import os
import shutil
import subprocess
import sys
from pathlib import Path

import nucleiflow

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
    assert len(list(tmp_path.glob("fallback*/*/*/*double*.nbc"))) == 1


def test_an_edited_constant_reaches_the_kernels_that_import_it(tmp_path):
    package = shutil.copytree(Path(nucleiflow.__file__).parent, tmp_path / "nucleiflow")
    kernel = "from nucleiflow.core.kernel import kernel\nfrom nucleiflow.gain import GAIN\n"
    (package / "louder.py").write_text(f"{kernel}@kernel\ndef louder(x):\n    return GAIN * x\n")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}

    def louder(gain):
        (package / "gain.py").write_text(f"GAIN = {gain}\n")
        command = [sys.executable, "-c", "from nucleiflow.louder import louder; print(louder(1))"]
        return int(subprocess.check_output(command, cwd=tmp_path, env=environment))

    assert [louder(2), louder(3)] == [2, 3]
    (package / "cli/run.py").write_text("# No kernel imports this.")
    assert louder(3) == 3 and len(list((tmp_path / "cache").iterdir())) == 2


def test_jobs_that_compile_different_kernels_give_one_notice(tmp_path):
    environment, said = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}, ""
    for name in ("first.py", "second.py"):
        (tmp_path / name).write_text(JOB)
        said += subprocess.check_output(
            [sys.executable, tmp_path / name, tmp_path], env=environment, text=True
        )
    assert said.count("Compiling") == 1 and len(list(tmp_path.rglob("*double*.nbc"))) == 2
