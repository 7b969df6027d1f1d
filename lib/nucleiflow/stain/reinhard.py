"""Reinhard et al. (2001): match the mean and spread of each axis of l-alpha-beta space."""

import numpy as np
from pydantic import BaseModel

from nucleiflow.stain.density import STAINS, Glass, density_table, is_pigment

Triple = tuple[float, float, float]

_LMS = np.array([[0.3811, 0.5783, 0.0402], [0.1967, 0.7244, 0.0782], [0.0241, 0.1288, 0.8444]], np.float32)
_AXES = (np.array([[1, 1, 1], [1, 1, -2], [1, -1, 0]]) / np.sqrt([[3], [6], [2]])).astype(np.float32)
_DARKEST = 1e-3

# A section of ordinary strength and high contrast, as transmitted light relative to its glass.
TARGET_MEAN = (-0.55, -0.06, 0.025)
TARGET_SPREAD = (0.42, 0.062, 0.0155)
# Matching spreads freely would stretch plain tissue until it seemed to have nuclei. So the gain in
# lightness stays near what the slide's strength calls for, and the gains in colour stay near that.
STRENGTH_GAINS = (0.5, 2.0)
STRENGTH_POWER = 0.3
LEEWAY = (0.85, 1.15)
NUCLEAR_PERCENTILE, COUNTERSTAIN_PERCENTILE = 98, 90
MOST_PIGMENT = 0.25  # any more is the slide's stain
STAINED_SHARE = 0.06  # of the darkest pixels' density; paler ones are fat, lumen or glass


def to_lab(light: np.ndarray) -> np.ndarray:
    """The l, alpha and beta of (n, 3) RGB `light`, which is 1 on glass."""
    return np.log10(np.maximum(light @ _LMS.T, _DARKEST)) @ _AXES.T


def from_lab(lab: np.ndarray) -> np.ndarray:
    """The RGB light, 1 on glass, of (n, 3) `lab`."""
    return np.maximum(np.exp(lab @ _AXES * np.float32(np.log(10))) @ np.linalg.inv(_LMS).T, _DARKEST)


class StainStatistics(BaseModel, frozen=True):
    """A slide's colours, from a sample of its tissue. `mean` and `spread` are of l, alpha and beta."""

    glass: Glass
    mean: Triple
    spread: Triple
    nuclear_od: Triple
    """The optical density of red, green and blue that only the darkest few pixels exceed, pigment apart."""
    counterstain_od: float | None = None
    """Where nuclei may be of any colour: the mean density of the blue ones."""

    @classmethod
    def of(cls, pixels: np.ndarray, glass: Glass) -> "StainStatistics":
        """From (n, 3) uint8 RGB `pixels` of tissue, and the slide's `glass`. The palest do not count."""
        if not len(pixels):
            return cls(glass=glass, mean=TARGET_MEAN, spread=TARGET_SPREAD, nuclear_od=(1, 1, 1))
        density = density_table(glass)[np.arange(3), pixels]
        grey = density.mean(1)
        density = density[grey >= min(STAINED_SHARE * np.percentile(grey, 99.5), grey.max())]
        lab, pigment = to_lab(10**-density), is_pigment(*density.T)
        stained = density[~pigment] if pigment.mean() < MOST_PIGMENT else density
        # Rounded, so that a CPU's last bits do not reach the lookup tables.
        mean, spread, nuclear_od = np.round(
            [lab.mean(0), lab.std(0), np.percentile(stained, NUCLEAR_PERCENTILE, axis=0)], 5
        ).tolist()
        return cls(glass=glass, mean=mean, spread=spread, nuclear_od=nuclear_od)

    @classmethod
    def of_any_colour(cls, pixels: np.ndarray, glass: Glass) -> "StainStatistics":
        """Likewise, for a slide on which faint blue nuclei lie among black ones."""
        red, green, blue = density_table(glass)[np.arange(3), pixels].T
        grey = ((red + green + blue) / 3)[(red > 1.2 * blue + 0.03) & (blue < 0.5)]
        usual = np.percentile(grey, COUNTERSTAIN_PERCENTILE) if len(grey) > 0.01 * len(red) else 0.25
        return cls.of(pixels, glass).model_copy(update={"counterstain_od": round(max(float(usual), 0.08), 5)})

    def normalised(self, light: np.ndarray) -> np.ndarray:
        """(n, 3) RGB `light`, which is 1 on glass, as it would be on the target section."""
        if self.counterstain_od:  # All turns to haematoxylin, and black is hardly more of it than blue.
            amount = -np.log10(light).mean(1, keepdims=True) / self.counterstain_od
            return 10 ** -(0.4 * np.arcsinh(2 * amount) * STAINS[0]).astype(np.float32)
        gains = np.divide(TARGET_SPREAD, np.maximum(self.spread, 1e-6))
        strength_gain = np.clip(
            (TARGET_MEAN[0] / min(self.mean[0], -1e-3)) ** STRENGTH_POWER, *STRENGTH_GAINS
        )
        gains[0] = strength_gain * np.clip(gains[0] / strength_gain, *LEEWAY)
        gains[1:] = gains[0] * np.clip(gains[1:] / gains[0], *LEEWAY)
        shift = TARGET_MEAN - gains * self.mean
        return from_lab(to_lab(light) * gains.astype(np.float32) + shift.astype(np.float32))
