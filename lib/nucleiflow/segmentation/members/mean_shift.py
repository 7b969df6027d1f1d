"""Mean-shift regions, merged by Fisher's criterion or by MDL; the dark ones are nuclear."""

import numpy as np

from nucleiflow.core.boxes import blocks, within
from nucleiflow.core.grid import Box
from nucleiflow.segmentation.filters import to_px
from nucleiflow.segmentation.mean_shift import mean_shift
from nucleiflow.segmentation.members import Patch, State, Vote
from nucleiflow.segmentation.members.histogram import ThresholdVoter, above
from nucleiflow.segmentation.members.otsu import otsu_threshold
from nucleiflow.segmentation.region_merging import merge_fisher, merge_mdl
from nucleiflow.settings.members import MeanShift

# Merging has no bounded reach, so it runs in blocks that are fixed on the slide.
BLOCK_PX = 64


class Voter(ThresholdVoter[MeanShift]):
    """Takes the regions whose mean signal is above Otsu's threshold."""

    def threshold(self, counts: np.ndarray) -> float:
        return otsu_threshold(counts)

    def vote(self, state: State, patch: Patch) -> Vote:
        means = np.empty_like(patch.signal)
        top, left = patch.origin
        whole = Box(top, left, top + means.shape[0], left + means.shape[1])
        for box in blocks(whole, BLOCK_PX):
            block = within(box, whole)
            regions = self._regions(patch.contrast[block].copy())
            sums = np.bincount(regions.ravel(), patch.signal[block].ravel())
            means[block] = (sums / np.maximum(np.bincount(regions.ravel()), 1))[regions]
        return Vote(above(means, state["threshold"]))

    def _regions(self, grey: np.ndarray) -> np.ndarray:
        regions = mean_shift(grey, to_px(self.spec.spatial_um), self.spec.range_levels)
        if self.spec.merging == "none":
            return regions
        return merge_fisher(regions, grey) if self.spec.merging == "fisher" else merge_mdl(regions, grey)
