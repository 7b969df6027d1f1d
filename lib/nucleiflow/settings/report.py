"""What the reports show."""

from nucleiflow.settings.section import Section


class ReportSettings(Section):
    group_by: str | None = None
    """The sample sheet's column that the cohort page groups by at first. The page offers the others too."""
