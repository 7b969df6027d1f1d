"""All the neighbourhoods of one slide."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nucleiflow.features.legend import CellType, in_plain_words
from nucleiflow.settings.neighbourhoods import NeighbourhoodSettings
from nucleiflow.spatial.architecture import describe_architecture
from nucleiflow.spatial.infiltration import describe_infiltration, distance_to_edges
from nucleiflow.spatial.lymphocytes import describe_aggregates, describe_compartments
from nucleiflow.spatial.pairs import describe_pairs
from nucleiflow.spatial.pattern import Pattern
from nucleiflow.spatial.search import index_of
from nucleiflow.spatial.site import Site
from nucleiflow.spatial.sums import Sums


class Described(NamedTuple):
    """What `describe` finds."""

    columns: dict[str, np.ndarray]  # for each nucleus. NaN is undefined
    whole: Sums
    regions: dict[int, Sums]  # by id, without the measures of which a region has no part


def describe(
    points_um: np.ndarray,
    types: np.ndarray,
    regions: np.ndarray,
    site: Site,
    legend: Sequence[CellType],
    classes: Sequence[str],
    settings: NeighbourhoodSettings,
) -> Described:
    """Measures a slide's neighbourhoods.

    Args:
        points_um: (n, 2), the x and y of each nucleus.
        types: (n,), its index in the `legend`; 0 if that is empty.
        regions: (n,), the id of its region, or 0.
        site: Where nuclei were looked for.
        legend: The cell types, if there are any.
        classes: The class of each region, in the order of their ids.
        settings: What to measure.
    """
    index, order = index_of(points_um - site.corner_um)
    stems, domain = [one.prefix.removeprefix("type_") for one in legend], site.domain
    pattern = Pattern(
        index, types[order].astype(np.int32), regions[order].astype(np.int32), site.usable[order], stems
    )
    points_um, in_region = index.points_um, pattern.regions > 0

    architecture = describe_architecture(points_um[pattern.usable], domain)  # First, as it needs most room.
    columns, terms = describe_pairs(pattern, domain, settings.radii_um)
    terms |= architecture
    columns["region_edge_um"] = np.full(len(order), np.nan, np.float32)
    columns["region_edge_um"][in_region] = distance_to_edges(points_um[in_region], site.edges_um)
    columns["analysed_edge_um"] = domain.edge_um(points_um)

    if lymphocytes := _named(settings.lymphocytes, legend):
        is_lymphocyte = np.isin(pattern.types, lymphocytes)
        if epithelial := _named(settings.epithelial, legend):
            terms |= describe_compartments(pattern, domain, is_lymphocyte, np.isin(pattern.types, epithelial))
        columns["aggregate_id"], aggregates = describe_aggregates(
            pattern, domain, is_lymphocyte, settings.aggregate_per_mm2, settings.aggregate_lymphocytes
        )
        terms |= aggregates
    class_stems = [in_plain_words(name) or "region" for name in classes]
    terms |= describe_infiltration(pattern, domain, class_stems, settings.bands_um)
    if site.is_estimated:
        terms["any:area_is_estimated"] = np.ones((1, domain.scopes))

    back = np.argsort(order)
    for name, values in columns.items():
        columns[name] = values[back]
    by_region: dict[int, Sums] = {region: {} for region in range(1, domain.scopes)}
    for key, values in terms.items():
        for region in np.flatnonzero(values.any(axis=0) | key.startswith("count:")).tolist():
            if region:
                by_region[region][key] = values[:, region].tolist()
    return Described(columns, {key: values[:, 0].tolist() for key, values in terms.items()}, by_region)


def _named(names: Sequence[str], legend: Sequence[CellType]) -> list[int]:
    """The indices of the types with these `names`, in any letter case."""
    wanted = {name.casefold() for name in names}
    return [index for index, one in enumerate(legend) if one.name.casefold() in wanted]
