import gzip
import io
import json
import math
import os
import tracemalloc
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from PIL import Image, ImageDraw
from scipy.interpolate import CubicHermiteSpline, KroghInterpolator

from nucleiflow.core.grid import Grid
from nucleiflow.errors import SlideError
from nucleiflow.slides import open_slide
from nucleiflow.slides.annotations import describe_unused, read_annotations, read_drawing

HOLED = shapely.box(100, 100, 300, 200) - shapely.box(150, 120, 200, 170)
TWO_PARTS = shapely.box(400, 0, 500, 100) | shapely.box(400, 300, 450, 400)


def feature(geometry, **properties):
    return {"type": "Feature", "geometry": shapely.geometry.mapping(geometry), "properties": properties}


def imagescope(*regions, layer='Name="Tumour"'):
    body = "".join(
        f"<Region {attributes}><Vertices>"
        + "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
        + "</Vertices></Region>"
        for attributes, points in regions
    )
    return f"<Annotations><Annotation {layer}><Regions>{body}</Regions></Annotation></Annotations>"


def asap(kind, points, group="None"):
    body = "".join(f'<Coordinate Order="{i}" X="{x}" Y="{y}"/>' for i, (x, y) in enumerate(points))
    return (
        f'<?xml version="1.0"?>\r\n<ASAP_Annotations><Annotations><Annotation Name="Größe" Type="{kind}" '
        f'PartOfGroup="{group}"><Coordinates>{body}</Coordinates></Annotation></Annotations></ASAP_Annotations>'
    )


def on_plane(drawn, **plane):
    return {**drawn, "geometry": {**drawn["geometry"], "plane": {"c": -1, "z": 0, "t": 0, **plane}}}


def zipped(*files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        for name, content in files:
            archive.writestr(name, content)
    return packed.getvalue()


PACKERS = {
    "a.geojson.gz": gzip.compress,
    "a.zip": lambda content: zipped(("a.geojson", content)),
    "mac.zip": lambda content: zipped(("a/", ""), ("a/a.geojson", content), ("__MACOSX/a/._a.geojson", "x")),
}


def read_regions(path, slide):
    return read_drawing(path, slide).annotations


@pytest.fixture
def read(tmp_path, svs):
    def read(content, name="a.txt", encoding="utf-8", slide=svs, reader=read_regions):
        if isinstance(content, Image.Image):
            content.save(tmp_path / name)
        elif isinstance(content, bytes):
            (tmp_path / name).write_bytes(content)
        else:
            text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
            (tmp_path / name).write_text(text, encoding)
        with open_slide(slide) as opened:
            return reader(tmp_path / name, opened)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "wrap", [lambda f: f, lambda f: [f], lambda f: {"type": "FeatureCollection", "features": [f]}]
)
def test_each_shape_of_qupath_file_in_each_encoding(read, wrap, encoding):
    drawn = feature(HOLED | TWO_PARTS, name="Größe", classification={"name": "Tumor"})
    (region,) = read(wrap(drawn), encoding=encoding)
    assert (region.name, region.class_name) == ("Größe", "Tumor")
    assert region.geometry.equals(HOLED | TWO_PARTS)


def test_qupath_detections_lines_and_points_are_not_regions(read):
    features = [
        feature(HOLED, classification={"names": ["Tumor", "Positive"]}),
        feature(TWO_PARTS, objectType="detection"),
        feature(shapely.LineString([(0, 0), (9, 9)])),
        feature(shapely.MultiPoint([(5, 6), (7, 8)]), classification={"name": "Fat"}),
    ]
    assert [(r.name, r.class_name) for r in read(features)] == [("Region 1", "Tumor: Positive")]
    assert read(features, reader=read_annotations)[1].geometry.equals(shapely.MultiPoint([(5, 6), (7, 8)]))


@pytest.mark.parametrize("name", PACKERS)
def test_a_packed_export_reads_as_the_plain_one(read, leica, name):
    text = json.dumps([feature(HOLED, name="Größe"), feature(TWO_PARTS)], ensure_ascii=False)
    found = read(PACKERS[name](text.encode()), name, slide=leica)
    assert found == read(text, slide=leica)
    assert [(r.name, r.geometry.area) for r in found] == [("Größe", 17_500), ("Region 2", 15_000)]


@pytest.mark.parametrize("name", PACKERS)
def test_a_bomb_is_unpacked_only_as_far_as_the_limit(read, monkeypatch, name):
    monkeypatch.setattr("nucleiflow.slides.annotations.text.MAX_TEXT_MB", 1)
    bomb = PACKERS[name](b" " * 40_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(SlideError, match=f"{name}: .*unpacks to over 1 MB"):
            read(bomb, name)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", PACKERS)
def test_a_damaged_packed_file_is_refused_or_read_rightly(tmp_path, svs, name):
    packed = PACKERS[name](json.dumps(feature(HOLED)).encode())
    with open_slide(svs) as slide:
        for i in range(len(packed)):
            for damaged in (packed[:i], packed[:i] + bytes([packed[i] ^ 0xFF]) + packed[i + 1 :]):
                (tmp_path / name).write_bytes(damaged)
                try:
                    assert [r.geometry.area for r in read_regions(tmp_path / name, slide)] == [17_500]
                except SlideError as error:
                    assert str(error).startswith(name)


@pytest.mark.parametrize(
    ("classification", "left_out"),
    [
        ({"name": "Background*"}, True),
        ({"names": ["Tumor", "Ignore*"]}, True),
        ({"name": "Tumor: Ignore*"}, True),
        ({"names": ["Ignore*", "Fold"]}, False),
        ({"name": "Region*"}, False),
    ],
)
def test_a_class_whose_last_name_has_a_star_is_left_out(read, classification, left_out):
    assert read(feature(HOLED, classification=classification))[0].negative == left_out


@pytest.mark.parametrize("plane", [{"z": 3}, {"t": 1}])
def test_planes_are_not_merged(read, plane):
    first, other = feature(HOLED, name="first"), on_plane(feature(TWO_PARTS, name="other"), **plane)
    assert [r.name for r in read([other, first, on_plane(first, c=2)])] == ["first", "first"]
    assert [r.name for r in read([other, feature(shapely.Point(5, 5))])] == ["other"]
    with pytest.raises(SlideError, match="regions lie on 2 z-planes"):
        read([other, on_plane(first, z=7)])


def test_missing_cores_are_left_out_even_off_the_scan(read):
    cores = [
        feature(shapely.box(0, y, 100, y + 100), objectType="tmaCore", name=name, isMissing=missing)
        for name, y, missing in [("A-1", 0, False), ("A-2", 200, True), ("A-3", 900, True)]
    ]
    assert [(r.name, r.geometry.area) for r in read(cores)] == [("A-1", 10_000)]


def test_only_qupath_counts_from_the_bounds(read, leica):
    square = [(700, 500), (800, 500), (800, 600), (700, 600)]
    assert read(feature(shapely.box(100, 100, 200, 200)), slide=leica)[0].geometry.bounds == (
        700,
        500,
        800,
        600,
    )
    assert read(asap("Polygon", square), slide=leica)[0].geometry.bounds == (700, 500, 800, 600)


def test_an_outline_that_crosses_itself_keeps_both_loops(read):
    assert read(asap("Polygon", [(0, 0), (100, 100), (100, 0), (0, 100)]))[0].geometry.area == 5000


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_asap_with_decimal_commas(read, encoding):
    (region,) = read(
        asap("Rectangle", [("0,5", 0), (10, 0), (10, 10), ("0,5", 10)], "benign"), encoding=encoding
    )
    assert (region.name, region.class_name, region.geometry.area) == ("Größe", "benign", 95)


def test_an_asap_spline_is_curved(read):
    points = [(200 + 100 * math.cos(a), 200 + 100 * math.sin(a)) for a in np.arange(8) * math.pi / 4]
    assert read(asap("Spline", points))[0].geometry.area == pytest.approx(math.pi * 100**2, rel=0.025)


@pytest.mark.parametrize("repeated", [[], [2], [0, 5]])
def test_an_asap_spline_is_centripetal_with_a_corner_at_its_last_point(read, repeated):
    points = np.array([(100, 100), (500, 100), (510, 120), (480, 400), (130, 380), (110, 360)], float)
    # From the last point round to it again, with each end's chord carried on.
    path = points[[-1, *range(6)]]
    path = np.vstack([2 * path[0] - path[1], path, 2 * path[-1] - path[-2]])
    knots = np.append(0, (np.hypot(*np.diff(path, axis=0).T) ** 0.5).cumsum())
    slopes = [KroghInterpolator(knots[i : i + 3], path[i : i + 3]).derivative(knots[i + 1]) for i in range(7)]
    curve = CubicHermiteSpline(knots[1:-1], path[1:-1], slopes)(np.linspace(knots[1], knots[-2], 2000))
    (region,) = read(asap("Spline", np.insert(points, repeated, points[repeated], 0)))
    assert region.geometry.hausdorff_distance(shapely.Polygon(curve)) < 1


SQUARE = [(100, 100), (200, 100), (200, 200), (100, 200)]
ARC = [(300 + 100 * math.cos(a), 300 + 100 * math.sin(a)) for a in np.radians(np.arange(0, 360, 5))]
SLIVER = [(0, 0), (100, 33.33), (200, 66.67), (300, 100)]


@pytest.mark.parametrize(
    ("kind", "points", "unused"),
    [
        ("Dot", SQUARE[:1], {"points": 1}),
        ("PointSet", SQUARE, {"points": 4}),
        ("Measurement", SQUARE[:2], {"lines": 1}),
        ("Polygon", SQUARE[:2], {"shapes with no area": 1}),
        ("Polygon", SLIVER, {"shapes with no area": 1}),
        ("Spline", SQUARE[:2], {"shapes with no area": 1}),
        ("Spline", SQUARE[:1] * 3, {"shapes with no area": 1}),
        ("Spline", [], {"shapes with no area": 1}),
    ],
)
def test_asap_counts_what_is_no_area(read, kind, points, unused):
    rectangle = asap("Rectangle", SQUARE[::2]).partition("<Annotations>")[2]
    drawing = read(asap(kind, points).partition("</Annotations>")[0] + rectangle, reader=read_drawing)
    assert ([r.geometry.area for r in drawing.annotations], drawing.unused) == ([10_000], unused)


@pytest.mark.parametrize(
    ("attributes", "points", "unused"),
    [
        ('Type="5"', SQUARE, {"points": 4}),
        ('Type="0"', SQUARE[:1], {"points": 1}),
        ('Type="3"', SQUARE, {"lines": 1}),
        ('Type="4" NegativeROA="1"', SQUARE[::2], {"lines": 1}),
        ('Type="0"', SQUARE[::2], {"lines": 1}),
        ('Type="0"', ARC[:37], {"lines": 1}),
        ('Type="1"', SQUARE[:2], {"shapes with no area": 1}),
        ('Type="2"', SQUARE[:2], {"shapes with no area": 1}),
    ],
)
def test_imagescope_counts_what_is_no_area(read, attributes, points, unused):
    drawing = read(imagescope((attributes, points), ('Type="0"', SQUARE)), reader=read_drawing)
    assert ([r.geometry.area for r in drawing.annotations], drawing.unused) == ([10_000], unused)


def test_an_imagescope_outline_need_not_quite_close(read):
    disc, triangle = read(imagescope(('Type="0"', ARC[:-5]), ('Type="0"', SQUARE[:3])))
    assert (disc.geometry.area, triangle.geometry.area) == (pytest.approx(math.pi * 100**2, rel=0.01), 5000)


def test_a_region_that_its_holes_wipe_out_is_counted(read):
    halves = SQUARE[:3], [*SQUARE[2:], SQUARE[0]]
    drawing = read(
        imagescope(("", SQUARE), ("", ARC), *[('NegativeROA="1"', half) for half in halves]),
        reader=read_drawing,
    )
    assert (len(drawing.annotations), drawing.unused) == (1, {"shapes with no area": 1})


def test_qupath_counts_everything_that_is_not_used(read):
    mixed = [shapely.MultiPoint(SQUARE), shapely.LineString(ARC), shapely.GeometryCollection([HOLED])]
    features = [
        feature(shapely.GeometryCollection(mixed)),
        feature(shapely.GeometryCollection([shapely.Point(point) for point in SQUARE])),
        feature(shapely.LineString([*SQUARE, SQUARE[0]])),
        feature(shapely.MultiLineString([SQUARE, ARC])),
        feature(shapely.Polygon(SLIVER)),
        {"type": "Feature", "geometry": None},
        on_plane(feature(TWO_PARTS), z=2),
        feature(TWO_PARTS, objectType="tmaCore", isMissing=True),
        feature(TWO_PARTS, objectType="tile", childObjects=[feature(HOLED, objectType="cell")] * 2),
    ]
    (region,), unused = read(features, reader=read_drawing)
    assert region.geometry.equals(HOLED)
    assert describe_unused(unused) == (
        "8 points; 4 lines; 2 shapes with no area; "
        "1 region on another plane; 1 missing TMA core; 3 detections"
    )


def test_imagescope_ellipses_rulers_and_the_negative_pen(read):
    holed, ellipse = read(
        imagescope(
            ('Type="1" Text="A"', shapely.box(100, 100, 300, 200).exterior.coords),
            ('Type="0" NegativeROA="1"', shapely.box(150, 120, 200, 170).exterior.coords),
            ('Type="2"', [(400, 100), (600, 200)]),
            ('Type="4"', [(0, 0), (50, 50)]),
        )
    )
    assert (holed.name, holed.class_name) == ("A", "Tumour") and holed.geometry.equals(HOLED)
    assert ellipse.geometry.area == pytest.approx(math.pi * 100 * 50, rel=0.001)
    assert read(imagescope(('NegativeROA="1"', HOLED.exterior.coords)))[0].negative


def test_each_hole_cuts_its_own_region_but_not_an_island_in_it(read):
    rings = [
        (
            f'NegativeROA="{depth % 2}"',
            shapely.box(x - half, 100 - half, x + half, 100 + half).exterior.coords,
        )
        for x, halves in [(100, [50]), (250, [50, 40]), (400, [50, 40, 30]), (550, [50, 40, 30, 20])]
        for depth, half in enumerate(halves)
    ]
    assert [r.geometry.area for r in read(imagescope(*rings))] == [10_000, 3600, 3600, 3600, 3600, 2000]


@pytest.mark.parametrize(
    ("mode", "value", "name"),
    [
        ("1", 1, "a.png"),
        ("L", 1, "a.png"),
        ("I;16", 300, "a.tif"),
        ("RGBA", (0, 0, 0, 255), "a.png"),
        ("L", 255, "a.jpg"),
    ],
)
def test_a_mask_image_at_a_smaller_scale(read, mode, value, name):
    mask = Image.new(mode, (70, 60))
    mask.paste(value, (10, 10, 30, 20))
    mask.paste(0, (15, 12, 20, 17))
    (region,) = read(mask, name)
    assert region.geometry.equals(HOLED)


def test_each_value_of_a_mask_is_a_region_but_smooth_edges_are_not(read):
    mask = Image.new("L", (700, 600))
    ImageDraw.Draw(mask).ellipse((100, 100, 299, 299), 255)
    (disc,) = read(mask.reduce(4), "smooth.png")
    assert disc.geometry.area == pytest.approx(math.pi * 100**2, rel=0.02)
    mask.paste(2, (400, 0, 500, 100))
    assert [(r.name, r.class_name) for r in read(mask, "two.png")] == [("Mask 2", "2"), ("Mask 255", "255")]


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (
            feature(shapely.box(800, 0, 900, 100), name="far"),
            "a.json",
            "region 'far'.*falls outside slide.svs",
        ),
        ([feature(HOLED), feature(shapely.box(680, 0, 900, 100))], "a.json", "falls outside"),
        (feature(shapely.box(0, 0, 2000, 2000)), "a.json", "falls outside"),
        (asap("Rectangle", [(0, 0), (1000, 1000)]), "a.xml", "falls outside"),
        (imagescope(('Type="1" NegativeROA="1"', [(0, 0), (1000, 1000)])), "a.xml", "falls outside"),
        (asap("Star", SQUARE), "a.xml", "annotation 1 .*kind 'Star', which is not understood"),
        (imagescope(('Type="12"', SQUARE)), "a.xml", "shape 1 of the layer 'Tumour' is of the kind '12'"),
        (imagescope(('Type="0"', ARC[:54])), "a.xml", "may be a line or a region"),
        (asap("PointSet", SQUARE), "a.xml", r"no region with an area \(only 4 points\)"),
        ({"type": "Circle", "coordinates": [5, 5]}, "a.json", "object 1 is of the kind 'Circle'"),
        ({"type": "Polygon", "coordinates": [[*SQUARE, (None, 0)]]}, "a.json", "object 1 lacks .* a number"),
        ({"type": "Polygon", "coordinates": [SQUARE[:2]]}, "a.json", "only 1 shape with no area"),
        ([], "a.json", "no region with an area"),
        ('{"type": "Feat', "a.json", "cannot be read"),
        ({"shapes": []}, "a.json", "'type' is missing"),
        ("", "a.json", "empty"),
        pytest.param("[" * 100_000 + "]" * 100_000, "a.json", "nested too deeply", id="deep JSON"),
        pytest.param(
            f"<Annotations>{'<Annotation>' * 50_000}{'</Annotation>' * 50_000}</Annotations>",
            "a.xml",
            "nested too deeply",
            id="deep XML",
        ),
        (
            '<!DOCTYPE a [<!ENTITY a "ha"><!ENTITY b "&a;&a;">]><Annotations>&b;</Annotations>',
            "a.xml",
            "entities",
        ),
        ({"type": "Point", "coordinates": [10**400, 0]}, "a.json", "cannot be read"),
        (zipped(("a.geojson", "[]"), ("b.geojson", "[]")), "a.zip", "holds 2 files"),
        (zipped(), "a.zip", "holds 0 files"),
        (zipped(("a.geojson", "[]"), method=zipfile.ZIP_BZIP2), "a.zip", "unusual compression"),
        (gzip.compress(b"[]")[:-3], "a.gz", "cut off"),
        (gzip.compress(b"[" * 100_000 + b"]" * 100_000), "a.gz", "nested too deeply"),
        ('<!DOCTYPE a [<!ENTITY a "ha">]><annotations>&a;</annotations>', "a.ndpa", "entities"),
        ("<annotations><image/></annotations>", "a.xml", "no known kind"),
        ("<svg/>", "a.xml", "no known kind"),
        (asap("Polygon", [(0, 0), ("nan", 5), (5, 0)]), "a.xml", "cannot be read"),
        (Image.new("L", (100, 50), 255), "a.png", "not in proportion"),
        (Image.new("L", (70, 60)), "a.png", "no region with an area"),
    ],
    ids=lambda value: "packed" if isinstance(value, bytes) else None,
)
def test_bad_annotations_name_the_file_and_the_cause(read, content, name, cause):
    with pytest.raises(SlideError, match=f"{name}: .*{cause}"):
        read(content, name)


@pytest.mark.parametrize("name", ["a.geojson", "a.png", "a.zip", "a.ndpa"])
def test_a_pipe_is_refused_without_being_opened(tmp_path, svs, name):
    os.mkfifo(tmp_path / name)
    with open_slide(svs) as slide, pytest.raises(SlideError, match=f"{name} is a named pipe"):
        read_regions(tmp_path / name, slide)


def test_a_speckled_mask_is_refused(read):
    speckles = Image.fromarray(np.random.default_rng(0).random((1200, 1400)) > 0.5)
    with pytest.raises(SlideError, match="too speckled"):
        read(speckles, "a.png")


def test_names_lose_only_what_no_file_can_hold(read):
    (region,) = read(json.dumps(feature(HOLED, name="a\rb\0", classification="\ud800\x1b")))
    assert (region.name, region.class_name) == ("a\rb\ufffd", "\ufffd\x1b")


def test_a_region_may_stray_over_the_edge(read):
    assert (
        len(read([feature(shapely.box(-20, -20, 200, 200)), feature(shapely.box(-90, -90, 790, 690))])) == 2
    )


def test_real_exports(shared):
    large = SimpleNamespace(grid=Grid(200_000, 200_000, 0.25, 0.25), origin_px=(0, 0))
    found = {file.name: read_regions(file, large) for file in (shared / "annotations").iterdir()}
    assert [region.name for region in found["qupath05.geojson"]] == ["UT", "I", "I"]
    assert len(found["holed.geojson"][0].geometry.interiors) >= 1
    assert [r.class_name for r in found["CMU-1_segmentation.xml"]] == ["malignant"] * 2 + ["benign"] * 2
    freehand = found["TCGA-EJ-5518-01Z-00-DX1.xml"][2]
    assert freehand.geometry.area == pytest.approx(3853031.2, rel=0.002)  # the area that ImageScope recorded
