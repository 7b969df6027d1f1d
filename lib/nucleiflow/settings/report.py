"""What the reports show."""

from nucleiflow.settings.section import Section


class ReportSettings(Section):
    pass
