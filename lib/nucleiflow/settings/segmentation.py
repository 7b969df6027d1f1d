"""How nuclei are found. A method is a recipe: a choice of members, weights and thresholds."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from nucleiflow.settings.members import AnyMember, Dual, KMeans, Network, Otsu
from nucleiflow.settings.section import Section

Share = Annotated[float, Field(ge=0, le=1)]
LengthUm = Annotated[float, Field(ge=0, le=8)]


class Recipe(Section):
    members: tuple[AnyMember, ...] = Field(
        (
            Otsu(weight=1.4),
            Dual(weight=0.3),
            KMeans(weight=1.8, clusters=4, nuclear=2),
            KMeans(weight=0.7, clusters=3, nuclear=2),
        ),
        min_length=1,
    )
    """Who votes on which pixels are nuclear, and with what weight."""

    signal: Literal["haematoxylin", "darkness"] = "haematoxylin"
    """What marks a nucleus. H-DAB slides take `darkness`, which counts any colour."""
    eosin_weight: float = Field(-0.35, ge=-2, le=2)
    """How much eosin adds to haematoxylin in the nuclear signal."""
    residual_weight: float = Field(-0.65, ge=-2, le=2)
    """How much of the colour that is neither stain is added. Below zero it suppresses red cells."""
    signal_smoothing_um: LengthUm = 0.28
    """The Gaussian that takes noise out of the nuclear signal."""
    near_background: Share = 0.22
    """How much of the signal's background is its mean over 4 um, rather than that of the paler half."""
    contrast_floor_od: float = Field(0.09, gt=0, le=2)
    """Added to the local contrast that the signal is divided by, so that plain stroma stays plain."""
    signal_centre: float = Field(0.23, gt=0, le=2)
    """The share of the local contrast that lies in the middle of the members' range."""
    signal_width: float = Field(0.79, gt=0, le=4)
    """The share of the local contrast that the members' range spans."""

    cleaning_radii_um: tuple[LengthUm, ...] = Field((0.5, 1.0), min_length=1)
    """The discs that close and open the votes. The results are pooled."""
    hole_reach_um: LengthUm = 5.0
    """A pixel with votes within this distance in every direction is a hole, and is filled."""
    mask_level: float = Field(0.54, gt=0, lt=1)
    """The pooled vote above which a pixel is nuclear."""

    distance_weight: float = Field(0.28, ge=0, le=10)
    """The relief's rise for each micrometre from the mask's edge."""
    darkness_weight: float = Field(0.89, ge=0, le=10)
    """The relief's rise for a signal of the full local contrast."""
    depth_weight: float = Field(1.0, ge=0, le=10)
    """The relief's rise at a nucleus's centre, as members that predict depth see it."""
    relief_smoothing_um: tuple[LengthUm, ...] = Field((0.5, 1.0), min_length=1, max_length=4)
    """The watershed ensemble's Gaussians."""
    marker_spacings_um: tuple[LengthUm, ...] = Field((2.0, 3.0, 4.0), min_length=1, max_length=8)
    """The watershed ensemble's least distances between markers."""
    marker_dip: float = Field(0.024, ge=0, le=10)
    """How far the relief must fall between markers, at the mean spacing. It scales with the spacing."""
    compression_easing: Share = 0.0
    """The share by which `marker_dip` falls, and `joining_depth` rises, at a `compression_quality` of 30."""
    edge_level: Share = 0.5
    """The share of the watershed ensemble that must draw an edge for it to stay."""

    snef: bool = True
    """Whether doubtful clumps are read again, with ellipses ranked by description length."""
    doubtful_misfit: Share = 0.13
    """A nucleus that differs from its ellipse by more than this share of its area is doubtful."""
    ellipse_bits: float = Field(13.0, ge=0)
    """The cost of describing one more nucleus."""
    misfit_bits: float = Field(0.75, ge=0)
    """The cost of each pixel by which a nucleus differs from its ellipse."""
    relief_weight: float = Field(0.32, ge=0)
    """The share of the relief's pixels that count as independent when its residuals are coded."""
    size_bits: float = Field(3.0, ge=0)
    """The cost of an area that is e times, or 1/e of, the typical area. It grows as a square."""
    typical_area_um2: float = Field(26.0, gt=0)
    """The area that is cheapest to describe."""
    overrule_bits: float = Field(6.0, ge=0)
    """The cost of any reading other than the pooled watershed's."""
    joining_depth: float = Field(0.405, ge=0, le=2)
    """The network's depth along a cut above which two pieces that make 100 um2 are joined. 2 joins none."""

    min_area_um2: float = Field(5.7, ge=0, le=100)
    """Anything smaller is not a nucleus."""
    min_agreement: Share = 0.8
    """Anything whose mean pooled vote is lower is not a nucleus."""
    min_relief: float = Field(0.32, ge=0, le=10)
    """Anything whose relief peaks lower is not a nucleus."""
    min_prominence: float = Field(0.46, ge=-100, le=100)
    """The least that a nucleus stands out: haematoxylin over its ring's (OD), times its thickness (um)."""
    min_faint_agreement: Share = 0.0
    """What hardly stands out from its ring needs this mean vote, or plain purple matrix sprouts nuclei."""
    min_blueness: Share = 0.36
    """Red over green optical density. Anything lower, and no bluer than its ring, is only eosin."""
    outline_level: float = Field(0.61, gt=0, lt=1)
    """The pooled vote along which outlines run."""
    outline_smoothing_um: LengthUm = 0.5
    """The Gaussian applied to the pooled vote before outlines are drawn."""

    @property
    def has_network(self) -> bool:
        """Whether the network is among the members."""
        return any(member.kind == "network" for member in self.members)


HYBRID: dict[str, Any] = {
    "members": (Network(weight=10), Otsu()),
    "cleaning_radii_um": (0.0,),
    "hole_reach_um": 0.0,
    "mask_level": 0.725,
    "distance_weight": 0.0,
    "darkness_weight": 0.07,
    "relief_smoothing_um": (0.0, 0.3),
    "marker_dip": 0.18,
    "compression_easing": 0.7,
    "doubtful_misfit": 0.11,
    "ellipse_bits": 15.0,
    "misfit_bits": 0.33,
    "relief_weight": 0.19,
    "size_bits": 1.0,
    "typical_area_um2": 19.0,
    "overrule_bits": 7.0,
    "min_area_um2": 4.0,
    "min_agreement": 0.72,
    "min_relief": 0.65,
    "min_prominence": -0.7,
    "min_faint_agreement": 0.835,
    "min_blueness": 0.34,
    "outline_level": 0.445,
    "outline_smoothing_um": 0.0,
}


class SegmentationSettings(Section):
    classical: Recipe = Recipe()
    """The recipe of `method=classical`."""
    hybrid: Recipe = Recipe(**HYBRID)
    """The recipe of `method=hybrid`."""
    network_weights: Path | None = None
    """An ONNX file from `nucleiflow train network`, in place of the shipped weights."""
    network_device: Literal["cpu", "cuda"] = "cpu"
    """Where the network runs. `cuda` needs the `cuda` extra and the onnxruntime-gpu package."""
    dictionary_atoms: Path | None = None
    """A file from `nucleiflow train dictionary`, in place of the shipped atoms."""

    @field_validator("hybrid", mode="before")
    @classmethod
    def _starts_from_its_own_defaults(cls, given: Any) -> Any:
        return HYBRID | given if isinstance(given, dict) else given
