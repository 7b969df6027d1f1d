from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import nucleiflow
from nucleiflow.api import image
from nucleiflow.demo import draw_field


def fewest_blas_threads():
    return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def test_calls_that_overlap_get_one_thread_of_blas_and_give_the_rest_back(monkeypatch):
    (rgb, labels), seen, survey = draw_field((128, 128), 0.5), [], image.survey
    monkeypatch.setattr(
        image, "survey", lambda *a, **k: seen.append(fewest_blas_threads()) or survey(*a, **k)
    )
    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        found = [pool.submit(nucleiflow.segment, rgb, 0.5) for _ in range(6)]
        measured = pool.submit(nucleiflow.measure, rgb, labels, 0.5)
        assert len(measured.result()) and all(
            np.array_equal(one.result(), found[0].result()) for one in found
        )
        assert seen == [1] * 7 and fewest_blas_threads() == 2
