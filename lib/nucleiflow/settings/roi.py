"""Whose pixels the ROI archive keeps."""

from nucleiflow.settings.section import Section


class RoiSettings(Section):
    pass
