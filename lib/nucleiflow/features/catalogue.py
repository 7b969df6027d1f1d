"""Every column of the table of nuclei, in order. Importing this loads no numerical library."""

from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    import numpy as np

RING_UM = 2.0
NEAR_UM = 20.0
DENSITY_UM = 50.0
HARMONICS = range(2, 9)
PERCENTILES = {"min": 0, "p10": 10, "p25": 25, "median": 50, "p75": 75, "p90": 90, "max": 100}
GLCM_STEPS_PX = {"fine": 1, "coarse": 2}
GLCM_MEANINGS = {
    "contrast": "Σ p (i - j)²",
    "dissimilarity": "Σ p abs(i - j)",
    "homogeneity": "Σ p / (1 + (i - j)²)",
    "energy": "Σ p², the angular second moment",
    "entropy": "-Σ p log2 p",
    "max_probability": "The largest p",
    "correlation": "Pearson's correlation of i and j; 1 where the level is constant",
    "variance": "Σ p (i - mean)²",
}
GLCM_NORMALISED = ("contrast", "homogeneity", "entropy")


class Column(NamedTuple):
    """One column of the table of nuclei, as the files and the docs describe it."""

    name: str
    unit: str
    meaning: str
    decimals: int = 4
    """What the files keep."""
    kind: Literal["float32", "float64", "int64", "bool", "string"] = "float32"

    def rounded(self, values: "np.ndarray") -> "np.ndarray":
        """`values` as the files hold them. Adding 0 turns -0.0 into 0.0."""
        return (values.astype("float64").round(self.decimals) + 0).astype(self.kind)


def _length(name: str, meaning: str) -> Column:
    return Column(f"{name}_um", "µm", meaning, 3)


def _area(name: str, meaning: str) -> Column:
    return Column(f"{name}_um2", "µm²", meaning, 3)


def _density(name: str, meaning: str) -> Column:
    return Column(f"{name}_od", "OD", meaning)


def _texture(name: str, statistic: str, meaning: str) -> Column:
    return Column(name, "bits" if statistic == "entropy" else "", meaning)


def _flag(name: str, meaning: str) -> Column:
    return Column(name, "0 or 1", meaning, 0, "bool")


def _stain(stain: str) -> list[Column]:
    return [
        _density(f"{stain}_mean", "Mean over the nucleus"),
        _density(f"{stain}_sd", "Standard deviation"),
        *(_density(f"{stain}_{name}", f"Percentile {rank}") for name, rank in PERCENTILES.items()),
        Column(f"{stain}_skewness", "", "Third standardised moment; 0 where the density is constant", 3),
        Column(f"{stain}_kurtosis", "", "Fourth standardised moment less 3; 0 where it is constant", 3),
        Column(f"{stain}_integrated_od_um2", "OD·µm²", "The mean times `area_um2`", 3),
    ]


GROUPS = {
    "Position": [
        Column("nucleus_id", "", "From 1, by `y_px` and then `x_px`; the same in every output", 0, "int64"),
        Column("x_px", "px", "Centroid at level 0, where the first pixel's centre is 0.5", 3, "float64"),
        Column("y_px", "px", "Likewise, downwards", 3, "float64"),
    ],
    "Size and shape": [
        _area("area", "Number of pixels times their area"),
        _length("perimeter", "Length of the boundary, holes included"),
        _length("equivalent_diameter", "Diameter of the disc of the same area"),
        Column("circularity", "", "4π area / perimeter², at most 1"),
        _length("width", "Width of the box round the boundary"),
        _length("height", "Height of that box"),
        Column("extent", "", "Share of that box that the nucleus fills"),
        _area("convex_area", "Area of the boundary's convex hull"),
        Column("solidity", "", "Area / convex area"),
        _length("convex_perimeter", "Length of the convex hull"),
        _length("feret_max", "Greatest caliper width of the hull"),
        _length("feret_min", "Least caliper width of the hull"),
    ],
    "Fitted ellipse": [
        _length("major_axis", "Full length of the ellipse with the nucleus's centroid and second moments"),
        _length("minor_axis", "Its full width; at least that of one pixel's ellipse"),
        Column("aspect_ratio", "", "Major axis / minor axis", 3),
        Column("eccentricity", "", "√(1 - minor² / major²)"),
        Column("orientation_deg", "°", "Of the major axis, anticlockwise on screen from x; -90 to 90", 1),
        Column("elliptical_deviation", "", "1 - intersection over union of the nucleus and the ellipse"),
    ],
    "Boundary": [
        _length("radius_mean", "Mean distance from the centroid, along the boundary"),
        _length("radius_sd", "Standard deviation of that distance"),
        _length("radius_min", "Its least value"),
        _length("radius_max", "Its greatest value"),
        *(
            Column(f"harmonic_{k}", "", f"Amplitude of cos({k}θ + phase) in the radius r(θ), over its mean")
            for k in HARMONICS
        ),
    ],
    "Haematoxylin": _stain("haematoxylin"),
    "Eosin": _stain("eosin"),
    "Gradient": [
        Column("gradient_mean_od_per_um", "OD/µm", "Mean slope of haematoxylin, by central differences"),
        Column("gradient_sd_od_per_um", "OD/µm", "Standard deviation of that slope"),
        Column("gradient_max_od_per_um", "OD/µm", "Its greatest value"),
        Column("gradient_rim_od_per_um", "OD/µm", "Its mean on the rim: how sharp the nucleus's edge is"),
    ],
    "Texture": [
        _texture(f"glcm_{scale}_{name}", name, meaning)
        for scale in GLCM_STEPS_PX
        for name, meaning in GLCM_MEANINGS.items()
    ],
    "Chromatin": [
        Column("chromatin_fraction", "", "Share of pixels above the nucleus's own Otsu threshold"),
        _density("chromatin_dense", "Mean haematoxylin above that threshold"),
        _density("chromatin_pale", "Mean haematoxylin at or below it"),
        _density("chromatin_margination", "Mean haematoxylin on the rim, less the nucleus's mean"),
        _length("chromatin_offset", "Distance from the centroid to the centre of mass of haematoxylin"),
    ],
    "Ring": [
        _area("ring_area", f"Analysed area within {RING_UM:g} µm of the nucleus that is in no nucleus"),
        _density("ring_haematoxylin_mean", "Mean haematoxylin in the ring; empty if it has no area"),
        _density("ring_haematoxylin_sd", "Its standard deviation"),
        _density("ring_eosin_mean", "Mean eosin in the ring"),
        _density("ring_eosin_sd", "Its standard deviation"),
        _density("ring_contrast", "Mean haematoxylin in the nucleus, less that in the ring"),
    ],
    "Normalised": [
        Column("haematoxylin_mean_normalised", "", "Mean haematoxylin, over the slide's reference"),
        Column("haematoxylin_sd_normalised", "", "Its standard deviation, likewise"),
        Column("eosin_mean_normalised", "", "Mean eosin, over the slide's reference"),
        Column("eosin_p25_normalised", "", "Its percentile 25, likewise; JPEG moves this less than the mean"),
        Column("gradient_mean_normalised", "1/µm", "Mean slope of haematoxylin, over the slide's reference"),
        *(
            _texture(f"glcm_fine_{name}_normalised", name, f"`glcm_fine_{name}` of normalised haematoxylin")
            for name in GLCM_NORMALISED
        ),
    ],
    "Neighbours": [
        _length("nearest_neighbour", "Distance to the nearest other centroid; empty if there is none"),
        Column(
            "near_neighbours",
            "",
            f"Other centroids within {NEAR_UM:g} µm, scaled to a disc full of tissue",
            0,
            "int64",
        ),
        Column(
            "local_density_per_mm2",
            "1/mm²",
            f"Other centroids within {DENSITY_UM:g} µm, over the tissue in that disc",
            1,
        ),
    ],
    "Segmentation": [
        Column("agreement", "", "Mean of the ensemble's pooled vote over the nucleus, from 0 to 1"),
        Column("clump_nuclei", "", "Nuclei in the clump that this one came from", 0, "int64"),
        _area("clump_area", "Area of those nuclei together, on the analysis grid"),
        _flag("split_by_ellipses", "Fitted ellipses, not the watershed, shared out that clump"),
    ],
    "Edge": [_flag("on_edge", "Cut by the edge of the image or the tissue, or by ink or damage")],
    "Places": [
        _flag("out_of_focus", "The centroid is in a blurred area"),
        _flag("in_fold", "The centroid is in a tissue fold"),
        Column("region_id", "", "The annotated region that holds the centroid; 0 for none", 0, "int64"),
        Column("region", "text", "That region's name", 0, "string"),
        Column("region_class", "text", "That region's class", 0, "string"),
        Column("tissue_class", "text", "Tissue class at the centroid, given a tissue model", 0, "string"),
    ],
}

COLUMNS = {column.name: column for group in GROUPS.values() for column in group}
NUMERIC = tuple(name for name, column in COLUMNS.items() if column.kind != "string")
TYPE_COLUMNS = {
    column.name: column
    for column in (
        Column("cell_type", "text", "The likeliest of the types that `types.model` knows", 0, "string"),
        Column("cell_type_confidence", "", "The model's chance that it is of that type, from 0 to 1", 3),
    )
}
"""They follow the others when `types.model` is set."""
DAB_COLUMNS = {
    column.name: column
    for column in (
        *_stain("dab"),
        _density("ring_dab_mean", "Mean DAB in the ring"),
        _density("ring_dab_sd", "Its standard deviation"),
        _flag("dab_positive", "`dab_mean_od` reaches the first of `dab.thresholds_od`"),
        Column("dab_grade", "", "How many of those thresholds it reaches, from 0 to 3", 0, "int64"),
    )
}
"""An H-DAB slide has these, and none for eosin."""
ANY_COLUMN = COLUMNS | DAB_COLUMNS | TYPE_COLUMNS
MEASUREMENTS = (*NUMERIC, *DAB_COLUMNS, "cell_type_confidence")
"""What QuPath can be given."""
FLAGS = ("on_edge", "out_of_focus", "in_fold")
SUMMARISED = (
    "area_um2",
    "perimeter_um",
    "circularity",
    "eccentricity",
    "solidity",
    "haematoxylin_mean_od",
    "eosin_mean_od",
    "dab_mean_od",
    "glcm_fine_contrast",
    "glcm_fine_entropy",
    "chromatin_fraction",
    "haematoxylin_mean_normalised",
    "eosin_p25_normalised",
    "glcm_fine_contrast_normalised",
    "glcm_fine_entropy_normalised",
    "nearest_neighbour_um",
    "agreement",
)
"""Those of them that a slide has."""
SUMMARISED_BY_TYPE = ("area_um2", "circularity", "eccentricity", "haematoxylin_mean_normalised")
PLEOMORPHIC = ("area_um2", "perimeter_um", "circularity", "eccentricity", "solidity")
"""Size and shape, whose summaries also say how much they vary."""
