import cv2
import numpy as np
import shapely

from nucleiflow.core.grid import Grid
from nucleiflow.report.field_choice import FIELD_UM, Tissue, choose_fields
from nucleiflow.report.misses import count_misses, find_spots
from nucleiflow.report.scan import TableScan, Tally


def test_fields_show_each_kind_of_error_and_never_glass_or_debris():
    spoilt, sharp, doubt, odd = (Tally(Grid(5, 6, FIELD_UM, FIELD_UM), FIELD_UM) for _ in range(4))
    sharp.sums.flat[:] = np.arange(100, 130)
    stained, darkness, misses = np.ones(30), np.zeros(30), np.zeros(30)
    glass, debris, keratin, blurred, doubtful, dented, missed = 0, 1, 2, 3, 14, 15, 16
    sharp.sums.flat[[debris, keratin, blurred]], spoilt.sums.flat[blurred] = (2, 5, 0), 60
    doubt.sums[:] = 0.1 * sharp.sums
    doubt.sums.flat[[glass, debris, doubtful]], odd.sums.flat[[glass, dented]] = (90, 2, 30), (9, 4)
    stained[glass], darkness[[keratin, missed]], misses[[keratin, missed]] = 0.3, 1, (50, 8)
    tissue = Tissue(stained, stained * (np.arange(30) != blurred), darkness)
    chosen = choose_fields(TableScan({}, sharp, spoilt, sharp, doubt, odd), tissue, misses.take)
    assert chosen[0][0] == "Typical" and chosen[0][1] in range(10, 22)
    assert dict(chosen[1:]) == {
        "Most crowded": 29,
        "Oddest shapes": dented,
        "Likeliest misses": missed,
        "Most doubtful": doubtful,
        "Out of focus or folded": blurred,
    }


def test_nuclei_without_outlines_are_counted_and_fibres_and_what_was_left_out_are_not():
    rgb, analysed = np.full((200, 200, 3), 220, np.uint8), np.ones((200, 200), bool)
    centres = [(x, y) for x in (30, 70, 110, 170) for y in (30, 80, 130)]
    for index, centre in enumerate(centres):
        cv2.circle(rgb, centre, 7, (120 if index < 4 else 70,) * 3, -1)
    rgb[170:178], analysed[:, 150:] = 50, False
    outlines = shapely.buffer(shapely.points(centres), 7)
    fields = [find_spots(rgb, analysed, outlines[:count]) for count in (9, 5)]
    assert count_misses(fields).tolist() == [0, 4]
