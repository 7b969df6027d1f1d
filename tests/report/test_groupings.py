from nucleiflow.report.groupings import groups_of


def test_slides_whose_group_is_spelt_in_two_ways_are_one_group():
    rows = [{"arm": cell} for cell in ("Tumour", "tumour ", "Normal", "TUMOUR", "")]
    groups = {name.casefold(): members.tolist() for name, members in groups_of(rows, "arm").items()}
    assert groups == {"normal": [2], "tumour": [0, 1, 3], "(empty)": [4]}
