"""Tissue classes from a trained model."""

from nucleiflow.settings.section import Section


class TissueClassSettings(Section):
    pass
