import math

import pytest
import shapely

from nucleiflow.errors import SlideError
from nucleiflow.slides import open_slide
from nucleiflow.slides.annotations import read_annotations, read_drawing

SQUARE = [(100, 100), (200, 100), (200, 200), (100, 200), (100, 100)]


def shape(kind, points, negative=0):
    vertices = "".join(f'<V X="{x}" Y="{y}" />' for x, y in points)
    attributes = f'Type="{kind}" HasEndcaps="0" NegativeROA="{negative}"'
    return f"<Region {attributes}><Vertices>{vertices}</Vertices><Comments /></Region>"


@pytest.fixture
def read(tmp_path, svs):
    def read(slide=svs, reader=lambda *arguments: read_drawing(*arguments).annotations, **layers):
        body = "".join(
            f'<Annotation Name="{name}" Visible="True"><Regions>{"".join(shapes)}</Regions></Annotation>'
            for name, shapes in layers.items()
        )
        (tmp_path / "a.annotations").write_text(f"<Annotations>{body}</Annotations>", "utf-8")
        with open_slide(slide) as opened:
            return reader(tmp_path / "a.annotations", opened)

    return read


def test_each_kind_of_area_has_its_size_and_its_layers_class(read):
    square, rectangle, ellipse = read(
        Tumour=[shape("Polygon", SQUARE), shape("Rectangle", [(500, 80), (300, 30)])],
        Empty=[],
        Stroma=[shape("Ellipse", [(100, 300), (300, 400)])],
    )
    assert [r.class_name for r in (square, rectangle, ellipse)] == ["Tumour", "Tumour", "Stroma"]
    assert square.geometry.equals(shapely.box(100, 100, 200, 200))
    assert rectangle.geometry.equals(shapely.box(300, 30, 500, 80))
    assert ellipse.geometry.bounds == pytest.approx((100, 300, 300, 400))
    assert ellipse.geometry.area == pytest.approx(math.pi * 100 * 50, rel=0.001)


def test_negative_regions_cut_their_own_layer_and_spare_islands(read):
    nested = [shape("Rectangle", [(10 * i, 10 * i), (100 - 10 * i, 100 - 10 * i)], i % 2) for i in range(4)]
    found = read(
        A=[*nested[::-1], shape("Rectangle", [(200, 200), (300, 300)], 1)],
        B=[shape("Rectangle", [(0, 0), (50, 50)])],
    )
    assert [(r.class_name, r.geometry.area, r.negative) for r in found] == [
        ("A", 60**2 - 40**2, False),
        ("A", 100**2 - 80**2, False),
        ("A", 100**2, True),
        ("B", 50**2, False),
    ]


def test_pins_rulers_and_lines_are_not_areas(read):
    shapes = [
        shape("Pin", [(150, 150)]),
        shape("Pin", SQUARE),
        shape("Ruler", SQUARE),
        shape("Polygon", SQUARE[:3]),
        shape("Polygon", SQUARE, negative=1),
    ]
    assert [(r.geometry.area, r.negative) for r in read(A=shapes)] == [(10_000, True)]
    assert read(A=shapes, reader=read_drawing).unused == {"points": 6, "lines": 2}
    pin = read(A=shapes, reader=read_annotations)[1]
    assert pin.class_name == "A" and pin.geometry.equals(shapely.Point(150, 150))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (shape("Star", SQUARE), "kind 'Star', which is not understood"),
        (shape("Polygon", SQUARE[:4]), "does not end where it starts"),
        (shape("Ellipse", SQUARE[:3]), "3 corners"),
        (shape("Polygon", SQUARE, negative="maybe"), "neither 0 nor 1"),
    ],
)
def test_a_shape_in_doubt_is_named(read, bad, cause):
    with pytest.raises(SlideError, match=f"a.annotations: .*shape 2 of the layer 'A'.*{cause}"):
        read(A=[shape("Polygon", SQUARE), bad])


def test_a_slide_with_an_offset_scan_is_refused(read, leica):
    with pytest.raises(SlideError, match=r"a\.scn starts at x=600, y=400"):
        read(A=[shape("Polygon", SQUARE)], slide=leica)
