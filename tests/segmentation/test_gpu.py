"""The graph that a GPU is given, run on the CPU in its place."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from nucleiflow.api.segment import find_nuclei
from nucleiflow.demo import draw_field
from nucleiflow.evaluation.scores import score
from nucleiflow.segmentation import type_head
from nucleiflow.segmentation.members import network_file
from nucleiflow.segmentation.members.float_graph import in_floats
from nucleiflow.segmentation.members.network_file import SHIPPED_WEIGHTS
from nucleiflow.settings import Settings

every_file = pytest.mark.parametrize(
    "weights",
    [
        SHIPPED_WEIGHTS,
        SHIPPED_WEIGHTS.with_name("network_hdab.onnx"),
        Path(__file__).with_name("format-1.onnx"),
    ],
    ids=lambda path: path.stem,
)


@pytest.fixture
def cpu_for_gpu(monkeypatch):
    monkeypatch.setattr(network_file, "CUDA", (network_file.CPU, {}))
    yield
    network_file.close_networks()


@every_file
def test_only_the_ends_of_the_graph_are_bytes(weights):
    model = onnx.load_from_string(in_floats(weights.read_bytes()))
    onnx.checker.check_model(model, full_check=True)
    kinds = [node.op_type for node in model.graph.node]
    assert (kinds.count("DequantizeLinear"), kinds.count("QuantizeLinear")) == (1, len(model.graph.output))


@every_file
def test_floats_find_the_nuclei_and_appearances_of_8_bits(weights, cpu_for_gpu):
    rgb, _ = draw_field((300, 330))
    (labels, looks, _), (float_labels, float_looks, _) = (
        find_nuclei(rgb, 0.5, Settings(segmentation={"network_weights": weights, "network_device": device}))
        for device in ("cpu", "cuda")
    )
    assert labels.max() > 50 and not np.array_equal(labels, float_labels)
    assert score(labels, float_labels).aji > 0.9
    shared = (labels > 0) & (float_labels > 0)
    steps = np.abs(looks[labels[shared] - 1].astype(int) - float_looks[float_labels[shared] - 1])
    assert steps.sum() <= 2 * steps.size  # Format 1 has none.


def test_what_does_not_segment_needs_no_gpu():
    assert (
        type_head(Settings(segmentation={"network_device": "cuda"})).network == type_head(Settings()).network
    )
