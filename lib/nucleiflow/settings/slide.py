"""How slides are read, and what counts as tissue."""

from nucleiflow.settings.section import Section


class SlideSettings(Section):
    pass
