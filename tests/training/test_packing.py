"""A packed graph gives the bytes of the graph that it was made from."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime import InferenceSession, SessionOptions

from nucleiflow.segmentation.members.network_file import SHIPPED_WEIGHTS
from nucleiflow.training.network.packing import pack

UNPACKED = Path(__file__).parents[1] / "segmentation" / "format-1.onnx"


def outputs(model, pixels):
    options = SessionOptions()
    options.log_severity_level = 3
    session = InferenceSession(model.SerializeToString(), options)
    return session.run(None, {session.get_inputs()[0].name: pixels})


@pytest.mark.parametrize("shape", [(8, 8), (40, 72), (64, 24)])
def test_packing_changes_no_byte(shape):
    plain, packed = onnx.load(UNPACKED), onnx.load(UNPACKED)
    pack(packed.graph)
    onnx.checker.check_model(packed, full_check=True)
    assert packed != plain
    pixels = np.random.default_rng(0).integers(0, 256, (1, *shape, 3), np.uint8)
    np.testing.assert_equal(outputs(packed, pixels), outputs(plain, pixels))


@pytest.mark.parametrize("path", sorted(SHIPPED_WEIGHTS.parent.glob("*.onnx")), ids=lambda path: path.stem)
def test_the_shipped_graphs_are_packed(path):
    assert "Resize" not in {node.op_type for node in onnx.load(path).graph.node}
