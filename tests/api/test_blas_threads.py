import json
import os
import subprocess
import sys

CALLS = """
import json
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info

import nucleiflow
from nucleiflow.api import image
from nucleiflow.demo import draw_field

def blas_threads():
    return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

(rgb, labels), before, seen, survey = draw_field((128, 128), 0.5), blas_threads(), [], image.survey
image.survey = lambda *given, **named: seen.append(blas_threads()) or survey(*given, **named)
nucleiflow.segment(rgb, 0.5)
nucleiflow.measure(rgb, labels, 0.5)
with ThreadPoolExecutor(4) as pool:
    list(pool.map(nucleiflow.segment, [rgb] * 12, [0.5] * 12))
print(json.dumps([before, seen[:2], blas_threads()]))
"""


def test_calls_get_one_thread_of_blas_and_give_the_rest_back_even_if_they_overlap():
    environment = {name: value for name, value in os.environ.items() if "_THREADS" not in name}
    before, during, after = json.loads(
        subprocess.check_output([sys.executable, "-c", CALLS], env=environment)
    )
    assert during == [1, 1] and after == before
