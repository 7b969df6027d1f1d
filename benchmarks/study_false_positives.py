"""How often groups that do not differ are said to, when patients have unequal numbers of slides.

Each simulated patient, slide and nucleus varies in size. Patients are pooled and tested as a run does it.
"""

import click
import numpy as np
from scipy.stats import mannwhitneyu

from nucleiflow.cohort.study.statistics import ALPHA, contrast
from nucleiflow.features.tally import Tally

PATIENT_SD, SLIDE_SD, NUCLEUS_SD = 0.15, 0.08, 0.4  # of the logarithm of area
NUCLEI, DECIMALS = 100, 1
DESIGNS = {  # each group's patients, and the most slides that one has
    "6 and 6 patients, 1 to 6 slides": ((6, 6), (6, 6)),
    "20 and 20 patients, 1 to 6 slides": ((20, 6), (20, 6)),
    "8 patients with 1 or 2 slides, 20 with 1 to 8": ((8, 2), (20, 8)),
}


def median_areas(rng: np.random.Generator, patients: int, most_slides: int) -> tuple[np.ndarray, np.ndarray]:
    """Of each patient of one group, and of each slide."""
    by_patient, by_slide = [], []
    for size in rng.normal(3.5, PATIENT_SD, patients):
        sizes = rng.normal(size, SLIDE_SD, (rng.integers(most_slides) + 1, 1))
        areas = rng.lognormal(sizes, NUCLEUS_SD, (len(sizes), NUCLEI)).round(DECIMALS)
        by_patient.append(Tally.of(areas.ravel(), DECIMALS).statistics(DECIMALS, ["median"])["median"])
        by_slide += np.median(areas, axis=1).tolist()
    return np.array(by_patient), np.array(by_slide)


@click.command(help=__doc__)
@click.option("--studies", default=4000, show_default=True, help="Of each design.")
def main(studies: int) -> None:
    rng = np.random.default_rng(0)
    click.echo(f"{'':48}{'Rejected':>10}{'Interval holds 0':>18}{'Rejected by slide':>19}")
    for name, groups in DESIGNS.items():
        outcomes = []
        for _ in range(studies):
            patients, slides = zip(*(median_areas(rng, *group) for group in groups), strict=True)
            found = contrast(*patients)
            holds_zero = found.effect_low <= 0 <= found.effect_high
            outcomes.append([found.p_value < ALPHA, holds_zero, mannwhitneyu(*slides).pvalue < ALPHA])
        click.echo("{:48}{:10.1%}{:18.1%}{:19.1%}".format(name, *np.mean(outcomes, axis=0)))


if __name__ == "__main__":
    main()
