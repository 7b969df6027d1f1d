"""The network's file: an 8-bit ONNX graph, with the full weights beside it for further training."""

import copy
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
from onnx.utils import Extractor
from onnxruntime import quantization
from torch import Tensor, nn

from nucleiflow.core.files import written_whole
from nucleiflow.segmentation.members.network import FORMAT, FORMAT_KEY
from nucleiflow.segmentation.members.network_input import INPUT_SCALE, INPUT_ZERO, LOGIT_SCALE, LOGIT_ZERO
from nucleiflow.training.model import NucleusNet

FULL_WEIGHTS = "full/"


class _ChannelsLast(nn.Module):
    """In the layout that 8-bit convolutions use, and without the pixel shuffle, which is slow in ONNX."""

    def __init__(self, network: NucleusNet) -> None:
        super().__init__()
        self.network = copy.deepcopy(network)
        del self.network.head[-1]

    def forward(self, density: Tensor) -> Tensor:
        return self.network(density.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class _CalibrationInputs(quantization.CalibrationDataReader):
    def __init__(self, densities: Tensor) -> None:
        self._left = ({"density": one[None].numpy()} for one in densities)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._left, None)


def save(network: NucleusNet, densities: Tensor, path: Path) -> None:
    """Writes the network's file.

    Args:
        network: The trained network.
        densities: (n, h, w, 3), typical inputs, which set the range of each layer's 8 bits.
        path: Where to write.
    """
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        model = _quantised(network, densities, Path(folder) / "network.onnx")
    for name, weights in network.state_dict().items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights.numpy(), FULL_WEIGHTS + name))
    onnx.helper.set_model_props(model, {FORMAT_KEY: FORMAT})
    with written_whole(path) as partial:
        partial.write_bytes(model.SerializeToString())


def load(path: Path) -> NucleusNet:
    """The network with the full weights from the file at `path`."""
    stored = (tensor for tensor in onnx.load(path).graph.initializer if tensor.name.startswith(FULL_WEIGHTS))
    network = NucleusNet()
    network.load_state_dict(
        {t.name.removeprefix(FULL_WEIGHTS): torch.tensor(onnx.numpy_helper.to_array(t)) for t in stored}
    )
    return network


def _quantised(network: NucleusNet, densities: Tensor, scratch: Path) -> onnx.ModelProto:
    torch.onnx.export(
        _ChannelsLast(network).eval(),
        (densities[:1],),
        scratch,
        input_names=["density"],
        output_names=["logits"],
        dynamic_axes={"density": {1: "height", 2: "width"}, "logits": {1: "rows", 2: "columns"}},
        opset_version=17,
        dynamo=False,
    )
    last_convolution = onnx.load(scratch).graph.node[-1].input[0]
    fixed = {"density": (INPUT_SCALE, INPUT_ZERO), last_convolution: (LOGIT_SCALE, LOGIT_ZERO)}
    quantization.quantize_static(
        scratch,
        scratch,
        _CalibrationInputs(densities),
        per_channel=True,
        reduce_range=True,  # 7-bit weights cannot saturate, so CPUs with and without VNNI agree
        activation_type=quantization.QuantType.QUInt8,
        calibrate_method=quantization.CalibrationMethod.Percentile,
        extra_options={
            "CalibPercentile": 99.999,
            "ForceQuantizeNoInputCheck": True,
            "TensorQuantOverrides": {
                name: [{"scale": np.array(scale, np.float32), "zero_point": np.array(zero, np.uint8)}]
                for name, (scale, zero) in fixed.items()
            },
        },
    )
    # Bytes in and bytes out: converting a tile to floats and back would cost a fifth of the time.
    model = onnx.shape_inference.infer_shapes(onnx.load(scratch))
    return Extractor(model).extract_model(["density_QuantizeLinear_Output"], ["logits_QuantizeLinear_Output"])
