"""The targets, crops and file of the network, against shapes of known size and against PyTorch."""

import numpy as np
import pytest
from skimage.draw import disk
from skimage.measure import regionprops_table

from nucleiflow.api.segment import find_nuclei
from nucleiflow.demo import draw_field
from nucleiflow.evaluation.scores import score
from nucleiflow.segmentation.members.network_file import SHIPPED_WEIGHTS, open_network
from nucleiflow.settings import Settings
from nucleiflow.training.network.augment import augmented
from nucleiflow.training.network.chance import Chance
from nucleiflow.training.network.crops import CROP_PX, Crops
from nucleiflow.training.network.drawn_fields import drawn_field
from nucleiflow.training.network.immunostain import immunostained
from nucleiflow.training.network.targets import depth_map, stored, training_field

torch = pytest.importorskip("torch", reason="the train extra is not installed")

from nucleiflow.segmentation.members.network_input import INPUT_SCALE, INPUT_ZERO, NETWORK_INPUT  # noqa: E402
from nucleiflow.training.network import onnx_file  # noqa: E402
from nucleiflow.training.network.edges import edge_loss, edged  # noqa: E402
from nucleiflow.training.network.point_outlines import outlined  # noqa: E402
from nucleiflow.training.network.rehearsal import Rehearsal  # noqa: E402

GLASS = np.array([243, 241, 244])


def test_depth_is_a_paraboloid_on_a_disc():
    labels = np.zeros((64, 64), int)
    labels[disk((32, 32), 20)] = 1
    radius = np.hypot(*np.indices(labels.shape) - 32) / 20
    assert depth_map(labels) == pytest.approx((1 - radius**2).clip(0), abs=0.11)


@pytest.mark.parametrize("seed", range(6))
def test_a_crop_keeps_its_picture_maps_and_centres_together(seed):
    rgb, labels = draw_field((300, 300), 0.4, seed)
    crop = Crops([[training_field(rgb, labels, 0.4, GLASS)]], [1]).draw(Chance(seed))
    seen = np.flatnonzero((np.abs(crop.centres) < 0.9).all(1))
    x, y = ((crop.centres[seen] + 1) / 2 * CROP_PX).astype(int).T
    assert np.array_equal(crop.nearest[y, x], seen + 1)
    assert np.median(crop.depth[y, x]) > 0.85
    assert np.corrcoef(crop.density[0].ravel(), crop.foreground.ravel())[0, 1] > 0.8


@pytest.mark.parametrize("paint", [augmented, immunostained])
def test_a_seed_fixes_a_painted_crop(paint):
    crops = Crops([[drawn_field(0)]], [1])
    first, again, other = (paint(crops.draw(chance), chance) for chance in map(Chance, (1, 1, 2)))
    assert (first.shape, first.dtype) == ((CROP_PX, CROP_PX, 3), np.uint8)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_an_edge_changes_the_targets_only_where_it_covers():
    crop = Crops([[drawn_field(0)]], [1]).draw(Chance(0))
    edges = [edged(crop, Chance(seed)) for seed in range(30)]
    assert 3 < sum(covered.any() for _, covered in edges) < 20
    for shown, covered in edges:
        assert np.array_equal(shown.foreground[~covered], crop.foreground[~covered])
        assert len(np.unique(shown.foreground[covered])) <= 1  # all background, or all one giant nucleus
        assert np.array_equal(shown.density, crop.density) != covered.any()
        assert np.isfinite(shown.density).all()


def test_the_loss_on_edges_grows_when_a_network_strays_from_its_start():
    network, crops = onnx_file.load(SHIPPED_WEIGHTS), Crops([[drawn_field(0)]], [1])
    rehearsal = Rehearsal(network)
    with torch.no_grad():
        before = edge_loss(rehearsal, crops, 0)
        network.head[2].bias -= 2
        assert edge_loss(rehearsal, crops, 0) > 1.2 * before


def test_points_are_outlined_and_unmarked_nuclei_have_no_say():
    rgb, truth = draw_field((300, 330), 0.25, 3)
    marked = np.where(truth % 4 > 0, truth, 0)
    points = np.transpose([*regionprops_table(marked, properties=["centroid"]).values()])[:, ::-1].astype(int)
    field = outlined(
        onnx_file.load(SHIPPED_WEIGHTS), stored(rgb, 0.25), GLASS, points, np.ones((len(points), 3), bool)
    )
    assert score(marked, field.nearest * (field.maps[..., 0] > 127)).f1 > 0.8
    assert (field.maps[..., 2][truth != marked] == 0).mean() > 0.6


def test_the_shipped_bytes_follow_the_full_weights():
    rgb = draw_field((256, 256), seed=4)[0]
    labels, *_ = find_nuclei(rgb, 0.5, Settings())
    boxes = np.transpose([*regionprops_table(labels[8:-8, 8:-8], properties=["bbox"]).values()]) + 8
    network, full = open_network(Settings().segmentation), onnx_file.load(SHIPPED_WEIGHTS).eval()
    coded = np.rint(NETWORK_INPUT[rgb] / INPUT_SCALE + INPUT_ZERO).astype(np.uint8)[None]
    _, *features = network.session.run(None, {network.session.get_inputs()[0].name: coded})
    head = network.type_head
    logits = network.facts.typing.describer(features, boxes) @ head.weights + head.biases

    with torch.no_grad():
        _, exact = full(torch.from_numpy(NETWORK_INPUT[rgb])[None].permute(0, 3, 1, 2))
        centres = torch.tensor((boxes[:, [1, 0]] + boxes[:, [3, 2]]) / 256 - 1).float()[None]
        sampled = [torch.nn.functional.grid_sample(one, centres[None], align_corners=False) for one in exact]
        appearance = full.appearance(torch.cat(sampled, 1)[0, :, 0].T).relu()
        assert full.appearance_at(exact, centres)[0] == pytest.approx(appearance, abs=1e-3)
        assert np.abs(logits - full.types(appearance).numpy()).mean() < 0.1
