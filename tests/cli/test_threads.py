import os
import subprocess
import sys

import pytest

COUNT_THREADS = """
import sys
from nucleiflow.cli import main

main([*sys.argv[1:], "--help"], standalone_mode=False)
import scipy.linalg, threadpoolctl

print(max(pool["num_threads"] for pool in threadpoolctl.threadpool_info()))
"""


@pytest.mark.parametrize("command", ["train types", "tissue train", "evaluate", "view", "train network"])
def test_only_training_a_network_lets_libraries_start_threads(command):
    environment = {"PATH": os.environ["PATH"], "OMP_NUM_THREADS": "2"}
    said = subprocess.check_output([sys.executable, "-c", COUNT_THREADS, *command.split()], env=environment)
    assert int(said.split()[-1]) == (min(2, os.cpu_count()) if command == "train network" else 1)
