"""A small study with something for each part of the reports to show."""

import os
import time
from pathlib import Path

import cv2
import numpy as np
import shapely

from nucleiflow.core.files import write_text
from nucleiflow.core.tables import csv_text
from nucleiflow.demo.field import draw_field
from nucleiflow.demo.immunostain import draw_immunostain
from nucleiflow.demo.layout import Tissue, draw_layout
from nucleiflow.demo.slide import save_slide
from nucleiflow.export import geojson
from nucleiflow.training.tissue_model import train_model

SLIDES, SHAPE, MPP = 20, (704, 960), 0.5
IMMUNOSTAIN_SHAPE = (1200, 1700)  # larger than the window of a hotspot
FINER = 1.6  # patches of tissue are drawn smaller than life, so that each little slide has several
NEW_STAIN_BATCH = 13  # the first slide stained with fresh haematoxylin
# Patients have one to three slides each. Those with even numbers have carcinomas.
PATIENTS = (1, 2, 1, 2, 3, 4, 5, 4, 5, 6, 7, 6, 1, 8, 9, 10, 11, 12, 11, 4)
INKED, BLURRED, PALE, CLICKED = 4, 9, 17, (10, 16)

_HEADINGS = ("path", "annotations", "patient", "diagnosis", "site")
_CONFIG = """\
slide:
  regions: label
tissue_classes:
  model: tissue-model.json
  clean:
    lymphocytes: {min_area_um2: 600}
report:
  group_by: diagnosis
study:
  compare: [diagnosis]
"""


def write_cohort(folder: Path) -> tuple[Path, Path]:
    """Draws slides in `folder`, trains a tissue model on three, and returns the sheet and the config."""
    (folder / "slides").mkdir(parents=True, exist_ok=True)
    rows, clicked = [], []
    for number in range(1, SLIDES + 1):
        slide, is_tumour = Path("slides", f"case-{number:02}.svs"), number % 2 == 0
        layout = draw_layout(SHAPE, MPP * FINER, number, margin=0.02, epithelium=0.5 if is_tumour else 0.3)
        save_slide(folder / slide, _draw(number, layout, is_tumour), MPP)
        os.utime(folder / slide, (time.time() - (SLIDES - number) * 86_400,) * 2)  # one arrives each day
        regions = slide.with_suffix(".regions.geojson")
        _write_annotations(folder / regions, _regions())
        if number in CLICKED:
            clicked.append((folder / slide, folder / slide.with_suffix(".geojson")))
            _write_annotations(clicked[-1][1], _clicks(layout))
        patient = PATIENTS[number - 1]
        site = ("north", "east", "south")[patient % 3]
        rows.append([slide, regions, f"P{patient:02}", "carcinoma" if is_tumour else "benign", site])

    ki67 = Path("slides", "ki67-01.svs")
    clicked.append((folder / ki67, folder / ki67.with_suffix(".geojson")))
    _write_annotations(clicked[-1][1], _clicks(_write_immunostain(folder / ki67)))
    rows.append([ki67, "", f"P{max(PATIENTS) + 1:02}", "carcinoma", "north"])
    train_model(clicked, folder / "tissue-model.json")
    write_text(folder / "samples.csv", csv_text([_HEADINGS, *rows]))
    (folder / "config.yaml").write_text(_CONFIG, encoding="utf-8")
    return folder / "samples.csv", folder / "config.yaml"


def _draw(number: int, layout: np.ndarray, is_tumour: bool) -> np.ndarray:
    haematoxylin, eosin, size, blur = np.random.default_rng(number).normal(1, (0.025, 0.03, 0.02, 0.04))
    rgb, _ = draw_field(
        SHAPE,
        MPP,
        number,
        tissue=layout,
        haematoxylin=haematoxylin * (1.4 if number >= NEW_STAIN_BATCH else 1),
        eosin=eosin * (0.55 if number == PALE else 1),
        nucleus_scale=size * (1.06 if is_tumour else 1),
        blur_um=0.25 * blur,
    )
    if number == BLURRED:
        haze = np.linspace(-3, 5, SHAPE[1]).clip(0, 1)[:, None]
        rgb = (rgb * (1 - haze) + cv2.GaussianBlur(rgb, (0, 0), 2 / MPP) * haze).astype(np.uint8)
    if number == INKED:
        stroke = cv2.ellipse(np.zeros(SHAPE, np.uint8), (430, 350), (440, 310), 0, -75, 70, 255, 130)
        cover = cv2.GaussianBlur(stroke, (0, 0), 4)[..., None] / 255
        rgb = (rgb * (1 - cover * (0.9, 0.35, 0.55))).astype(np.uint8)
    return rgb


def _write_immunostain(slide: Path) -> np.ndarray:
    """Ki-67, which is commonest in the epithelium of one side. Returns its layout."""
    height, width = IMMUNOSTAIN_SHAPE
    layout = draw_layout(IMMUNOSTAIN_SHAPE, MPP * FINER, 0, margin=0.02, epithelium=0.6)
    rows, columns = np.ogrid[:height, :width]
    heat = np.exp(-((np.hypot(rows - 0.45 * height, columns - 0.68 * width) / (0.35 * height)) ** 2))
    share = np.where(layout == Tissue.EPITHELIUM, 0.1 + 0.65 * heat, 0.02)
    rgb = draw_immunostain(IMMUNOSTAIN_SHAPE, MPP, tissue=layout, positive_share=share)[0]
    save_slide(slide, rgb, MPP)
    return layout


def _regions() -> list[tuple[str, str, shapely.Geometry]]:
    height, width = SHAPE
    core = shapely.Point(width / 2, height / 2).buffer(0.27 * height)
    return [("Centre", "Lesion", core), ("Rim", "Margin", core.buffer(0.2 * height) - core)]


def _clicks(layout: np.ndarray) -> list[tuple[str, str, shapely.Geometry]]:
    """Five points well inside each kind of tissue, as a user would choose them."""
    rng, clicks = np.random.default_rng(0), []
    for kind in (Tissue.STROMA, Tissue.EPITHELIUM, Tissue.LYMPHOCYTES, Tissue.FAT):
        depth = cv2.distanceTransform((layout == kind).view(np.uint8), cv2.DIST_L2, 3)
        if len(inside := np.argwhere(depth > 16 / MPP)):
            clicks.append(("", kind.name.lower(), shapely.MultiPoint(rng.choice(inside, 5)[:, ::-1])))
    return clicks


def _write_annotations(path: Path, annotations: list[tuple[str, str, shapely.Geometry]]) -> None:
    """(name, class, shape) of each, as QuPath exports them."""
    with path.open("wb") as file, geojson.collection(file) as append:
        for name, class_name, shape in annotations:
            append(geojson.annotation(shape, {"name": class_name}, name=name))
