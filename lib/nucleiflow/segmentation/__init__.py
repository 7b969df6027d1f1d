"""From analysis-grid RGB to nuclei: votes, pooling, watershed, clump splitting and outlines."""

from nucleiflow.segmentation.pipeline import Fitted, Found, Segmenter, check, fit, window_around

__all__ = ["Fitted", "Found", "Segmenter", "check", "fit", "window_around"]
