"""How nuclei are found."""

from nucleiflow.settings.section import Section


class SegmentationSettings(Section):
    pass
