"""The stains that slides may have. Each is one module, with one `StainType`."""

from nucleiflow.stain.density import Glass
from nucleiflow.stain_types.base import Samples, StainType
from nucleiflow.stain_types.hdab import HDAB
from nucleiflow.stain_types.he import HE

# In the order in which they are tried. H&E takes whatever is left, and flags what is not H&E.
STAIN_TYPES = {one.name: one for one in (HDAB, HE)}


def recognise_stain(samples: Samples, glass: Glass) -> StainType:
    """The stain that a slide is taken for, from `samples` of whatever is on it and its `glass`."""
    return next(one for one in STAIN_TYPES.values() if one.resembles(samples, glass))


__all__ = ["HDAB", "HE", "STAIN_TYPES", "Samples", "StainType", "recognise_stain"]
