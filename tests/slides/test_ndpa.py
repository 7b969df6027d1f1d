import math

import pytest
import shapely
import tifffile

from nucleiflow.errors import SlideError
from nucleiflow.slides import open_slide
from nucleiflow.slides.annotations import read_annotations, read_drawing

# The slide's pixels are 500 nm wide and 250 nm high, so this is the box from (100, 100) to (300, 200).
CORNERS = [(4_875_000, -2_050_000), (4_975_000, -2_050_000), (4_975_000, -2_025_000), (4_875_000, -2_025_000)]
CENTRE = "<x>5000000</x><y>-2000000</y>"
ENDS = "<x1>4875000</x1><y1>-2050000</y1><x2>4975000</x2><y2>-2025000</y2>"


def view(kind, body, title="", unit="nanometers"):
    return (
        f"<ndpviewstate><title>{title}</title><details/><coordformat>{unit}</coordformat><x>7</x><y>8</y><z>0</z>"
        f'<annotation type="{kind}" color="#ff0000">{body}</annotation></ndpviewstate>'
    )


def outline(points, closed=1):
    listed = "".join(f"<point><x>{x}</x><y>{y}</y></point>" for x, y in points)
    return f"<closed>{closed}</closed><pointlist>{listed}</pointlist>"


@pytest.fixture
def ndpi(tmp_path, rgb):
    """700 x 600 pixels, whose centre is 5 mm right of the glass's and 2 mm above it."""
    offsets = [(65422, "i", 1, 5_000_000), (65423, "i", 1, -2_000_000), (65424, "i", 1, 0)]
    tifffile.imwrite(
        tmp_path / "a.ndpi",
        rgb,
        compression="jpeg",
        rowsperstrip=len(rgb),
        resolution=(20_000, 40_000),
        resolutionunit="CENTIMETER",
        extratags=[(65420, "I", 1, 1), (65421, "f", 1, 20), *offsets],
        metadata=None,
    )
    return tmp_path / "a.ndpi"


@pytest.fixture
def read(tmp_path, ndpi):
    def read(*views, slide=ndpi, reader=lambda *given: read_drawing(*given).annotations, sheet_mpp=None):
        text = f'<?xml version="1.0" encoding="utf-8"?>\r\n<annotations>{"".join(views)}</annotations>'
        (tmp_path / "a.ndpi.ndpa").write_text(text, "utf-8")
        with open_slide(slide, sheet_mpp=sheet_mpp) as opened:
            return reader(tmp_path / "a.ndpi.ndpa", opened)

    return read


@pytest.mark.parametrize("sheet_mpp", [None, 0.4])
def test_each_kind_of_area_has_its_place_whatever_the_sheet_says(read, sheet_mpp):
    triangle, rectangle, circle = read(
        view("freehand", outline(CORNERS[:3]), "Größe"),
        view("freehand", outline(CORNERS) + "<specialtype>rectangle</specialtype>"),
        view("circle", CENTRE + "<radius>25000</radius>"),
        sheet_mpp=sheet_mpp,
    )
    assert (triangle.name, rectangle.name) == ("Größe", "Region 2")
    assert (triangle.geometry.area, rectangle.geometry.area) == pytest.approx((10_000, 20_000))
    assert rectangle.geometry.bounds == pytest.approx((100, 100, 300, 200))
    assert circle.geometry.bounds == pytest.approx((300, 200, 400, 400))
    assert circle.geometry.area == pytest.approx(math.pi * 50 * 100, rel=0.001)


def test_pins_pointers_rulers_lines_and_saved_views_are_not_areas(read):
    views = [
        view("pin", CENTRE, "Fat"),
        view("pointer", ENDS),
        view("linearmeasure", ENDS),
        view("freehand", outline(CORNERS, closed=0)),
        f"<ndpviewstate><title>a view</title>{CENTRE}</ndpviewstate>",
    ]
    with pytest.raises(SlideError, match=r"no region with an area \(only 1 point; 3 lines\)"):
        read(*views)
    (pin,) = read(*views, reader=read_annotations)
    assert pin.name == "Fat" and pin.geometry.equals_exact(shapely.Point(350, 300), 1e-6)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (view("star", outline(CORNERS), "B"), "kind 'star', which is not understood"),
        (view("circle", CENTRE, "B"), "needs a number for each of x, y, radius"),
        (view("freehand", outline([*CORNERS, ("nan", 0)]), "B"), "needs a number"),
        (view("freehand", outline(CORNERS, closed=""), "B"), "whether it is closed"),
        (view("freehand", outline(CORNERS), "B", unit="pixels"), "is in 'pixels'"),
    ],
)
def test_a_shape_in_doubt_is_named(read, bad, cause):
    with pytest.raises(SlideError, match=rf"a.ndpi.ndpa: .*annotation 2 \('B'\) .*{cause}"):
        read(view("freehand", outline(CORNERS)), bad)


def test_a_slide_without_offsets_is_refused(read, svs):
    with pytest.raises(SlideError, match=r"a\.ndpi\.ndpa: .*slide\.svs does not say where on the glass"):
        read(view("freehand", outline(CORNERS)), slide=svs)


def test_a_real_scanners_offsets(shared):
    with open_slide(shared / "slides/awkward/test3-TRITC 2 (560).ndpi") as slide:
        assert slide.source.centre_nm == (12_538_720, -96_063)
