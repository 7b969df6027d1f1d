"""The members that an ensemble can have. `kind` names the module in `segmentation/members`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from nucleiflow.settings.section import Section


class Member(Section):
    weight: float = Field(1.0, gt=0)
    """This member's share of the vote, relative to the others' weights."""


class Clustering(Member):
    clusters: int = Field(3, ge=2, le=12)
    """How many classes the nuclear signal is divided into."""
    nuclear: int = Field(1, ge=1)
    """How many of the darkest classes are nuclei."""

    @model_validator(mode="after")
    def _leaves_a_background(self) -> Self:
        if self.nuclear >= self.clusters:
            raise ValueError("nuclear must be less than clusters")
        return self


class Fuzzy(Clustering):
    fuzziness: float = Field(2.0, ge=1.2, le=5)
    """The exponent m of fuzzy c-means."""


class Otsu(Member):
    kind: Literal["otsu"] = "otsu"


class Dual(Member):
    kind: Literal["dual"] = "dual"


class KMeans(Clustering):
    kind: Literal["kmeans"] = "kmeans"


class Mixture(Clustering):
    kind: Literal["gmm"] = "gmm"
    update_means: bool = True
    """Whether EM moves the means from where k-means left them."""
    tied: bool = False
    """Whether all classes share one variance."""


class Fcm(Fuzzy):
    kind: Literal["fcm"] = "fcm"


class SpatialFcm(Fuzzy):
    kind: Literal["spatial_fcm"] = "spatial_fcm"


class Sdwfcm(Fuzzy):
    kind: Literal["sdwfcm"] = "sdwfcm"
    own_share: float = Field(0.9, ge=0, le=1)
    """Lambda: 1 is plain fuzzy c-means, and less gives the neighbours more say."""
    neighbours: Literal[8, 24] = 8
    """How many surrounding pixels count."""


class Dictionary(Member):
    kind: Literal["dictionary"] = "dictionary"
    threshold: float = Field(0.1, ge=0, lt=1)
    """The share of the patches over a pixel above which it is nuclear."""


class LevelSet(Member):
    kind: Literal["level_set"] = "level_set"
    steps: int = Field(12, ge=0, le=32)
    """How many times the contour moves. Each step reaches one pixel further."""


class MeanShift(Member):
    kind: Literal["mean_shift"] = "mean_shift"
    spatial_um: float = Field(2.0, ge=0.5, le=8)
    """The spatial bandwidth."""
    range_levels: float = Field(16.0, ge=1, le=128)
    """The range bandwidth, in 8-bit levels."""
    merging: Literal["fisher", "mdl", "none"] = "fisher"
    """How neighbouring regions are merged."""


class Network(Member):
    kind: Literal["network"] = "network"


AnyMember = Annotated[
    Otsu | Dual | KMeans | Mixture | Fcm | SpatialFcm | Sdwfcm | Dictionary | LevelSet | MeanShift | Network,
    Field(discriminator="kind"),
]
