import gzip
import json
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from click.testing import CliRunner
from PIL import Image
from shapely import affinity

from nucleiflow.cli import main
from nucleiflow.core.polygons import polygons_by_code
from nucleiflow.demo import draw_field, save_slide
from nucleiflow.errors import InputError
from nucleiflow.evaluation import corrections, corrections_file
from nucleiflow.evaluation.corrections import CorrectedSlide
from nucleiflow.evaluation.scores import score
from nucleiflow.settings import Settings
from nucleiflow.slides.annotations import qupath_stream

BOX = shapely.box(100, 100, 300, 300)


def feature(shape, kind="annotation", label=None, z=0, **properties):
    geometry = shapely.geometry.mapping(shape) | ({"plane": {"c": -1, "z": z, "t": 0}} if z else {})
    properties |= {"objectType": kind} | ({"classification": {"name": label}} if label else {})
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def disc(x, y, radius=8):
    return shapely.Point(x, y).buffer(radius)


def detection(x, y, radius=8, **properties):
    return feature(disc(x, y, radius), "detection", **properties)


def evaluate(*arguments, status=0):
    result = CliRunner().invoke(main, ["evaluate", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A finished run on plain.svs, and on odd.tif, which has oblong pixels and unscanned tiles first."""
    folder = tmp_path_factory.mktemp("corrected")
    rgb = draw_field((512, 512), 0.5, seed=4)[0]
    rgb[:, 256:] = 243 * (rgb[:, 256:] / 243) ** 0.6  # A box on its own would be fitted another stain.
    save_slide(folder / "plain.svs", rgb, 0.5)
    wide = np.array(Image.fromarray(rgb).resize((768, 512)))
    corners = [(y, x) for y in range(-256, 512, 256) for x in range(-512, 768, 256)]
    tifffile.imwrite(
        folder / "odd.tif",
        (wide[y : y + 256, x : x + 256].tobytes() if min(y, x) >= 0 else b"" for y, x in corners),
        shape=(768, 1280, 3),
        dtype=np.uint8,
        tile=(256, 256),
        resolution=(30_000, 20_000),
        resolutionunit="CENTIMETER",
    )
    command = [sys.executable, "-m", "nucleiflow", "run", "plain.svs", "odd.tif", "--out", "out"]
    subprocess.run(command, cwd=folder, check=True)
    return folder


@pytest.fixture
def exported(folder):
    def read(name="plain"):
        return json.loads(gzip.decompress((folder / f"out/slides/{name}/nuclei.geojson.gz").read_bytes()))[
            "features"
        ]

    return read


@pytest.fixture
def write(tmp_path):
    def written(features, name="fixed.geojson"):
        (tmp_path / name).write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        return tmp_path / name

    return written


@pytest.fixture
def read(folder, write):
    """Reads features as corrections of plain.svs, whose pixels are 0.5 um."""
    return lambda *features: CorrectedSlide(folder / "plain.svs", write(features), Settings())


def areas(slide):
    """The pixels of each nucleus that counts, ascending."""
    truths = [field.compared(Settings())[0] for field in slide.fields]
    return sorted(n for truth in truths for n in np.bincount(truth.ravel())[1:] if n)


@pytest.mark.parametrize("name", ["plain.svs", "odd.tif"])
def test_an_uncorrected_export_scores_one(folder, exported, write, monkeypatch, name):
    monkeypatch.setattr(corrections, "FIELD_UM", 100)
    stem = name.partition(".")[0]
    boxes = [affinity.rotate(shapely.box(60, 80, 330, 260), 25), shapely.box(250, 200, 400, 330)]
    boxes.append(shapely.box(420, 400, 530, 530))  # over the slide's edge
    slide = CorrectedSlide(folder / name, write([*exported(stem), *map(feature, boxes)]), Settings())
    assert slide.origin_px == ((512, 256) if stem == "odd" else (0, 0))
    assert len(slide.fields) > len(slide.corrections.boxes) == 2
    counted = 0
    for field in slide.fields:
        truth, found = field.compared(Settings())
        counted += len(np.unique(truth)) - 1
        assert not (truth.any() or found.any()) or score(truth, found).pq == 1
    table = pd.read_parquet(folder / f"out/slides/{stem}/nuclei.parquet")
    centres = table[["x_px", "y_px"]].to_numpy() - slide.origin_px
    assert counted == pytest.approx(shapely.contains_xy(shapely.union_all(boxes), centres).sum(), abs=1)
    assert counted > 30


def test_a_nucleus_on_the_edge_is_no_error_though_its_outline_moved(read, exported):
    shapes = [shapely.geometry.shape(one["geometry"]) for one in exported()]
    edge = next(s for s in shapes if 120 < s.centroid.y < 280 and 150 < s.centroid.x < 300 and s.area > 150)
    moved = [affinity.translate(s, 1, 0) if s is edge else s for s in shapes]
    for sides in ((50, edge.centroid.x + 0.5), (edge.centroid.x + 0.5, 400)):
        box = shapely.box(sides[0], 100, sides[1], 300)
        (field,) = read(feature(box), *(feature(s, "detection") for s in moved)).fields
        assert score(*field.compared(Settings())).f1 == 1


def test_each_way_of_correcting_gives_the_nuclei_that_were_meant(read):
    halves = disc(200, 130, 10) - shapely.box(199.2, 0, 200.8, 500)
    cell = feature(disc(130, 200, 20), "cell") | {
        "nucleusGeometry": shapely.geometry.mapping(disc(130, 200, 5))
    }
    slide = read(
        feature(BOX, isLocked=True),
        detection(130, 130, 6, label="lymphocyte"),
        feature(halves),  # merged
        feature(disc(250, 130, 7) | disc(280, 130, 9), label="Tumor"),  # two in one stroke of the brush
        cell,
        *(detection(195, 200, 4), detection(205, 200, 4), feature(disc(200, 200, 12))),  # drawn over two
        *(detection(260, 200, 14), feature(disc(260, 200, 11))),  # drawn within
        *[feature(disc(130, 260, 13) - disc(130, 260, 5))] * 2,
        detection(298, 260, 15),  # whole, though it crosses the edge
        detection(200, 302, 16),
        feature(disc(200, 260), "tile"),
        feature(shapely.MultiPoint([(240, 260), (400, 400)])),
    )
    assert areas(slide) == pytest.approx(np.pi * np.array([5, 6, 7, 9, 10, 11, 12, 12, 15]) ** 2, rel=0.04)
    assert slide.corrections.left_out == {"outlines that overlap others": 4, "tiles": 1, "points": 1}


def test_regions_are_neither_boxes_nor_nuclei(read):
    few = [detection(x, 250, 5) for x in (220, 240, 260)]
    slide = read(
        feature(shapely.box(0, 0, 500, 500), label="Tumour"),
        feature(disc(200, 200, 150)),
        feature(shapely.box(128, 128, 144, 160), label="stroma", isLocked=True),  # an exported tissue class
        feature(disc(240, 250, 35), label="Gland"),
        feature(BOX, name="mine") | {"properties": {"childObjects": few}},
    )
    assert [box.equals(BOX) for box in slide.corrections.boxes] == [True]
    assert areas(slide) == pytest.approx([25 * np.pi] * 3, rel=0.04)


def test_what_is_called_corrected_is_the_box_unless_it_is_a_nucleus(read):
    lasso = disc(350, 350, 100)
    slide = read(
        feature(BOX),
        detection(150, 150),
        feature(lasso, label="corrected"),
        feature(disc(350, 350), label="Corrected"),
        feature(shapely.box(10, 10, 30, 30), name="Corrected 2"),
    )
    assert [slide.count_in(box) for box in slide.corrections.boxes] == [0, 1]
    assert slide.corrections.boxes[1].equals(lasso)


def test_ignored_areas_and_the_doubtful_edge_are_not_trained_on(read):
    unsure = feature(shapely.box(200, 50, 400, 200), label="Ignore*")
    slide = read(feature(BOX), unsure, detection(250, 150), detection(102, 150), detection(96, 250))
    assert len(areas(slide)) == 1
    rgb, labels, is_known = slide.fields[0].for_training(48)
    assert rgb.shape[:2] == labels.shape == is_known.shape == (392, 392)  # from x=4, y=4
    known = {
        (x, y): is_known[y - 4, x - 4] for x, y in [(150, 150), (96, 150), (250, 150), (103, 250), (101, 200)]
    }
    assert list(known.values()) == [True, True, False, False, False]


def test_in_an_empty_box_whatever_is_found_is_false(read):
    truth, found = read(feature(BOX, label="Corrected")).fields[0].compared(Settings())
    assert (truth.any(), found.any(), score(truth, found).pq) == (False, True, 0)


def test_one_plane_counts(read):
    assert len(areas(read(feature(BOX, z=2), detection(150, 150, z=2), detection(250, 150, z=2)))) == 2
    other = [feature(shapely.box(350, 350, 450, 450), z=1), detection(250, 150, z=1)]
    slide = read(feature(BOX), detection(150, 150), *other)
    assert (len(slide.fields), len(areas(slide))) == (1, 1)


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        ([], "marks no box"),
        ([feature(BOX, label="Tumour"), detection(150, 150)], "marks no box"),
        ([feature(BOX)], "Export all objects"),
        ([feature(BOX), feature(shapely.box(0, 0, 500, 500))], "one rectangle lies inside another"),
        ([feature(shapely.box(5000, 100, 5200, 300))], "falls outside plain.svs"),
        ([feature(BOX, z=2), detection(150, 150)], "another z-plane"),
        ([feature(BOX, z=2), feature(BOX, z=3)], "none on the first"),
        ([feature(BOX), detection(150, 150), feature(disc(200, 200, 200), label="Ignore*")], "ignored area"),
        (
            [feature(BOX), {"type": "Polygon", "coordinates": [[[1, "a"]] * 4]}],
            "object 2 lacks",
        ),
        ([feature(BOX), 7], "cannot be read"),
    ],
)
def test_a_doubtful_file_is_refused(read, features, cause):
    with pytest.raises(InputError, match=f"fixed.geojson: .*{cause}"):
        read(*features)


def test_boxes_that_nobody_could_have_checked_are_refused(read, monkeypatch):
    monkeypatch.setattr(corrections_file, "MAX_BOXES_MM2", 0.005)
    with pytest.raises(InputError, match="the limit is"):
        read(feature(BOX), detection(150, 150))


def test_the_file_of_another_slide_of_the_same_size_is_refused(read, exported):
    with pytest.raises(InputError, match=r"do not lie on the nuclei of plain\.svs"):
        read(feature(BOX), *exported("odd"))


def test_any_way_of_saving_reads_alike(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    features = [detection(*rng.uniform(0, 500, 2), name='é ] } "features": [') for _ in range(20)]
    features[3]["properties"]["measurements"] = {"area": float("nan")}
    collection = {"type": "FeatureCollection", "features": features, "name": "after"}
    plain, path = json.dumps(collection, ensure_ascii=False), tmp_path / "a.geojson"
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.geojson", plain)
    contents = [
        *(plain.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16")),
        json.dumps(features, indent=2).replace("\n", "\r\n").encode(),
        json.dumps({"bbox": [0, 0, 1, 1]} | collection).encode(),
        gzip.compress(plain.encode()),
        (tmp_path / "a.zip").read_bytes(),
    ]
    for content in contents:
        monkeypatch.setattr(qupath_stream, "CHUNK_BYTES", int(rng.integers(100, 5000)))
        path.write_bytes(content)
        assert json.dumps(list(qupath_stream.stream_features(path))) == json.dumps(features)
        path.write_bytes(content[: len(content) // 2])
        with pytest.raises(ValueError, match="cut off"):
            list(qupath_stream.stream_features(path))


def test_memory_does_not_grow_with_the_detections_outside_the_boxes(folder, write, monkeypatch):
    monkeypatch.setattr(qupath_stream, "CHUNK_BYTES", 10_000)
    far = feature(disc(500, 500).simplify(1), "detection")
    path = write([*[far] * 3000, detection(150, 150), feature(shapely.box(100, 100, 200, 200))])
    with corrections.open_slide(folder / "plain.svs") as slide:
        tracemalloc.start()
        try:
            found = corrections_file.read_corrections(path, slide, Settings().slide)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert len(found.outlines) == 1
    assert peak < path.stat().st_size / 4


def test_evaluate_takes_several_slides_and_says_what_it_took(folder, exported, write, tmp_path):
    plain, empty = exported(), shapely.box(320, 320, 500, 500)
    kept = [one for one in plain if not empty.intersects(shapely.geometry.shape(one["geometry"]))]
    first = write([*kept, feature(BOX), feature(empty), feature(disc(200, 200, 190))], "first.geojson")
    second = write([*exported("odd"), feature(BOX)], "second.geojson")
    slides, table = [folder / "plain.svs", folder / "odd.tif"], tmp_path / "scores.csv"
    printed = evaluate(*slides, "--annotations", first, "--annotations", second, "--out", table)
    assert pd.read_csv(table, index_col="image").pq.to_dict() == {
        "plain.svs box 1": 1,
        "plain.svs box 2": 0,
        "odd.tif box 1": 1,
    }
    for line in ("box 1 at x=100, y=100, 67 x 100 um", "left out: regions (1)", "box 2 should be empty"):
        assert line in printed
    assert "no detections" not in printed
    assert "no detections" in evaluate(slides[0], "--annotations", write([feature(BOX, label="Corrected")]))
    assert "once for each of the 2 slides" in evaluate(*slides, "--annotations", first, status=2)
    assert "do not lie on the nuclei" in evaluate(slides[0], "--annotations", second, status=2)
    assert "has no plain.geojson beside it" in evaluate(slides[0], status=2)
    assert "is not a slide" in evaluate(first, status=2)
    assert "given twice" in evaluate(slides[0], slides[0], status=2)


def test_a_picture_needs_its_pixel_size_and_finds_its_file_beside_it(tmp_path):
    rgb, labels = draw_field((200, 200), 0.5, seed=1)
    Image.fromarray(rgb).save(tmp_path / "a.png")
    Image.fromarray(labels.astype(np.uint16)).save(tmp_path / "labels.png")
    (tmp_path / "index.csv").write_text("image,labels,mpp\na.png,labels.png,0.5\n")
    nuclei = [feature(shape, "detection") for _, shape in polygons_by_code(labels)]
    (tmp_path / "a.geojson").write_text(json.dumps([feature(shapely.box(0, 0, 200, 200)), *nuclei]))
    assert "states no pixel size" in evaluate(tmp_path / "a.png", status=2)
    assert evaluate(tmp_path / "a.png", "--mpp", 0.5).endswith(evaluate(tmp_path))
