"""Lossless coders for outlines and pixels. docs/roi-format.md specifies them bit for bit."""
