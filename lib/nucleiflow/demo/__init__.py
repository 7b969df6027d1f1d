"""Seeded drawings of H&E-like tissue, with the truth about them, for the demo and the tests."""

from nucleiflow.demo.field import draw_field
from nucleiflow.demo.layout import Tissue, draw_layout
from nucleiflow.demo.slide import save_slide, write_slide

__all__ = ["Tissue", "draw_field", "draw_layout", "save_slide", "write_slide"]
