from datetime import date, datetime, timedelta

import pytest

from nucleiflow.core.dates import DatesError, parse_dates

DAYS = [date(2024, 12, 25) + timedelta(3 * i) for i in range(20)]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y-%m-%dT09:30:00+01:00", "%Y-%m-%d 9:30", "%Y%m%d", "%Y%m%d093000", "%Y/%-m/%-d"),
        *(
            "%Y:%m:%d 09:30:00",
            "%d/%m/%Y",
            "%-m/%-d/%Y",
            "%d.%m.%y",
            "%m/%d/%y",
            "%d-%m-%Y 23:59",
        ),
        *("%m/%d/%Y 11:30:05 PM", "%d-%b-%y", "%d%b%Y", "%B %-d, %Y", "%A, %-dth of %B %Y", "'%Y-%m-%d"),
        *("%Y-%b-%d", "%d. %m. %Y", "%Y-%m-%d 09:30:00 UTC"),
    ],
)
def test_each_spelling_gives_the_same_days(spelling):
    found = parse_dates({day: day.strftime(spelling) for day in DAYS})
    assert [moment.date() for moment in found.values()] == DAYS


def test_serials_times_and_months():
    cells = ["45688", "45688,5", "1/31/2025 12:15 am", "31 Jan 2025 1:00 PM", "Sept 2025", "2025-09"]
    moments = [(1, 31), (1, 31, 12), (1, 31, 0, 15), (1, 31, 13), (9, 1), (9, 1)]
    assert list(parse_dates(dict(enumerate(cells))).values()) == [datetime(2025, *one) for one in moments]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/02/2025", "03/02/2025", "2025-02-20"], "whether the day or the month"),
        (["25-01-03", "25-02-04"], "whether the day or the year"),
        (["13/02/2025", "02/14/2025"], "day first in some"),
        (["2025-10-01", "2025-11-01", "2025-12-01", "13/01/2025", "14/01/2025", "15/01/2025"], "swapped"),
        *(
            ([cell], "not a date")
            for cell in ["31/02/2025", "7", "2025", "12:30", "soon", "1/2", "-45688", ""]
        ),
    ],
)
def test_a_column_in_doubt_names_the_cause(cells, cause):
    with pytest.raises(DatesError, match=cause):
        parse_dates(dict(enumerate(cells)))
