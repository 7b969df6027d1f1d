"""What the per-slide files hold."""

from nucleiflow.settings.section import Section


class OutputSettings(Section):
    pass
