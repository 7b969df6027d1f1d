"""Where and when jobs run. None of this changes a result."""

from nucleiflow.settings.section import Section


class RunSettings(Section):
    pass
