"""What the reports show."""

from pydantic import ConfigDict

from nucleiflow.settings.section import Names, Section


class ReportSettings(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # A column may be named 2024.

    group_by: str | None = None
    """The sample sheet's column that the cohort page groups by at first, and shows in its table."""
    columns: Names = ()
    """The sample sheet's columns to show in the cohort page's table. Whoever gets the page can read them."""

    date_column: str | None = None
    """The sample sheet's column of dates that orders the slides for drift. By default, the one that is
    plainly of scanning or staining, such as `scan_date`. `arrived` orders them by their arrival."""

    pool_whole_with_regions: bool = False
    """Pool slides that were analysed whole with slides that were restricted to regions."""
