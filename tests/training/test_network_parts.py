"""The targets, crops and file of the network, against shapes of known size and against PyTorch."""

import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt
from skimage.draw import disk
from skimage.measure import label, regionprops_table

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
from nucleiflow.training.network.hard_nuclei import HardCrops, faded, with_pale_nuclei  # noqa: E402
from nucleiflow.training.network.point_outlines import outlined, with_misses_stressed  # noqa: E402
from nucleiflow.training.network.pointing import PointingNet, pointers  # noqa: E402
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


@pytest.mark.parametrize("paint", [augmented, immunostained, with_pale_nuclei])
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


def test_hard_crops_squash_nuclei_and_teach_no_types_from_those():
    labels = np.zeros((900, 900), int)
    for number, centre in enumerate(np.ndindex(18, 18), 1):
        labels[disk(50 * np.array(centre) + 25, 14)] = number
    rgb = np.where(labels[..., None], [70, 40, 120], [220, 170, 200]).astype(np.uint8)
    crops, long = HardCrops([[training_field(rgb, labels, 0.25, GLASS)]], [1]), 0
    for crop in (crops.draw(Chance(seed)) for seed in range(60)):
        shapes = regionprops_table(label(crop.foreground > 0.5), properties=["eccentricity"])
        if len(shapes["eccentricity"]) > 20 and np.median(shapes["eccentricity"]) > 0.88:
            long += 1
            assert not (np.abs(crop.centres) < 1).all(1).any()
    assert 3 < long < 25


@pytest.mark.parametrize("seed", range(4))
def test_fading_pales_nuclei_and_leaves_the_rest(seed):
    rgb, labels = draw_field((300, 300), 0.4, seed)
    crop = Crops([[training_field(rgb, labels, 0.4, GLASS)]], [1]).draw(Chance(seed))
    change = (faded(crop, crop.density, Chance(seed)) - crop.density.clip(0)).mean(0)
    assert change[crop.depth > 0.5].mean() < -0.02
    assert np.abs(change[distance_transform_edt(crop.foreground == 0) > 5]).max() < 1e-3


def test_pointers_lead_to_the_centroids():
    crop = Crops([[drawn_field(0)]], [1]).draw(Chance(3))
    nuclei = label(crop.nearest * (crop.foreground > 0.5), connectivity=1)
    centroids = np.transpose([*regionprops_table(nuclei, properties=["centroid"]).values()])
    dy, dx, peak, say, _ = pointers(crop)
    y, x = np.nonzero(say)
    assert len(y) > 100
    ends = np.transpose([2 * y + 0.5 + dy[y, x], 2 * x + 0.5 + dx[y, x]])
    assert ends == pytest.approx(centroids[nuclei[2 * y, 2 * x] - 1], abs=1e-3)
    assert (np.hypot(dy, dx)[peak > 0.9] < 3).all()


def test_the_side_task_starts_from_the_network_and_reaches_its_own_head():
    network = onnx_file.load(SHIPPED_WEIGHTS).eval()
    pupil, image = PointingNet(network).eval(), torch.rand(1, 3, 64, 64)
    assert torch.equal(pupil(image)[0], network(image)[0])
    pupil.loss(HardCrops([[drawn_field(0)]], [1]), 0, with_pale_nuclei).backward()
    assert all(weight.grad.abs().sum() > 0 for weight in pupil.pointing.parameters())


def test_points_are_outlined_and_unmarked_nuclei_have_no_say():
    rgb, truth = draw_field((300, 330), 0.25, 3)
    marked = np.where(truth % 4 > 0, truth, 0)
    points = np.transpose([*regionprops_table(marked, properties=["centroid"]).values()])[:, ::-1].astype(int)
    field = outlined(
        onnx_file.load(SHIPPED_WEIGHTS), stored(rgb, 0.25), GLASS, points, np.ones((len(points), 3), bool)
    )
    assert score(marked, field.nearest * (field.maps[..., 0] > 127)).f1 > 0.8
    assert (field.maps[..., 2][truth != marked] == 0).mean() > 0.6


def test_a_point_on_which_nothing_is_seen_is_stressed():
    rgb, labels = np.full((128, 256, 3), (220, 170, 200), np.uint8), np.zeros((128, 256), int)
    labels[disk((64, 64), 4)], labels[disk((64, 192), 14)] = 1, 2
    field = training_field(rgb, labels, 0.25, GLASS, (labels > 0) | (np.arange(256) > 128))
    maps = with_misses_stressed(field).maps
    assert (maps[..., 0] > 127)[:, :128].sum() > 1.8 * (labels == 1).sum()
    assert maps[64, 64, 2] > 2 * field.maps[64, 64, 2]
    assert np.array_equal(maps[:, 128:], field.maps[:, 128:])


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
