"""How soon a step is found, and how often an alarm is false: `python benchmarks/drift.py`."""

import time
from collections.abc import Callable

import click
import numpy as np
from scipy.signal import lfilter

from nucleiflow.drift import find_changes

WITHIN = 10


@click.command(help=__doc__)
@click.option("--runs", default=600, show_default=True)
@click.option("--seed", default=2024, show_default=True)
def main(runs: int, seed: int) -> None:
    rng = np.random.default_rng(seed)

    def correlated(count: int) -> np.ndarray:
        return lfilter([0.75**0.5], [1, -0.5], rng.standard_normal(count))

    noises: dict[str, Callable[[int], np.ndarray]] = {
        "normal": rng.standard_normal,
        "AR(1), 0.5": correlated,
        "Student t, 3": lambda count: rng.standard_t(3, count) / 3**0.5,
    }
    baselines = (20, 30, 50, 200)
    click.echo(
        f"| Noise | {' | '.join(f'Found after {count}' for count in baselines)} | False alarms in 500 |"
    )
    for name, noise in noises.items():
        found = []
        for baseline in baselines:
            # The series ends WITHIN values after the step, so nothing later can help.
            step = 2.0 * (np.arange(baseline + WITHIN) >= baseline)
            changes = (find_changes(noise(len(step)) + step) for _ in range(runs))
            hits = [
                any(c.noticed >= baseline and abs(c.began - baseline) <= WITHIN for c in run)
                for run in changes
            ]
            found.append(f"{np.mean(hits):.0%}")
        quiet_runs = max(runs // 5, 1)
        alarms = sum(len(find_changes(noise(500))) for _ in range(quiet_runs)) / quiet_runs
        click.echo(f"| {name} | {' | '.join(found)} | {alarms:.2f} |")

    start = time.process_time()
    find_changes(rng.standard_normal(5000))
    click.echo(f"A series of 5,000 takes {time.process_time() - start:.2f} CPU s.")


if __name__ == "__main__":
    main()
