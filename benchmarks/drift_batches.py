"""Steps found and false alarms when slides come in batches: `python benchmarks/drift_batches.py`."""

import click
import numpy as np

from nucleiflow.drift import find_changes

NIGHTS, STEP_NIGHT, WITHIN = 50, 20, 3


@click.command(help=__doc__)
@click.option("--runs", default=200, show_default=True)
def main(runs: int) -> None:
    rng = np.random.default_rng(2024)
    click.echo(
        f"| Slides a night | Nights differ by | Found in {WITHIN} nights | False alarms in {NIGHTS} nights |"
    )
    for size, night_deviation in ((10, 0), (10, 0.5), (10, 1), (50, 0.5)):
        found = alarms = 0
        nights = np.arange(NIGHTS).repeat(size)
        soon = nights < STEP_NIGHT + WITHIN
        for _ in range(runs):
            values = rng.standard_normal(len(nights)) + night_deviation * rng.standard_normal(NIGHTS)[nights]
            alarms += len(find_changes(values, nights))
            changes = find_changes((values + 2 * (nights >= STEP_NIGHT))[soon], nights[soon])
            found += any(abs(nights[change.began] - STEP_NIGHT) <= 1 for change in changes)
        click.echo(f"| {size} | {night_deviation} | {found / runs:.0%} | {alarms / runs:.2f} |")


if __name__ == "__main__":
    main()
