"""Gives each part of a slide a tissue class."""

from typing import Any

from nucleiflow.steps.job import SlideJob


def classify(job: SlideJob) -> None:
    raise NotImplementedError


def load_classes(job: SlideJob) -> Any:
    return None
