"""The nuclei of a slide, as points."""

from dataclasses import dataclass

import numpy as np

from nucleiflow.spatial.search import Index


@dataclass(frozen=True)
class Pattern:
    """The arrays have a value for each nucleus, in the order of `index`."""

    index: Index
    types: np.ndarray  # int32, into `stems`; all 0 where there are no types
    regions: np.ndarray  # int32 ids
    usable: np.ndarray  # bool: it lies in the domain. Only these count towards sums
    stems: list[str]  # the types' names as columns have them
