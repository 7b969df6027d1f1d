"""From analysis-grid RGB to nuclei: votes, pooling, watershed, clump splitting and outlines."""

from nucleiflow.segmentation.members.network_file import TypeHead
from nucleiflow.segmentation.pipeline import Fitted, Found, Segmenter, check, fit, type_head

__all__ = ["Fitted", "Found", "Segmenter", "TypeHead", "check", "fit", "type_head"]
