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
from nucleiflow.segmentation.members.appearance import Describer
from nucleiflow.segmentation.members.network_file import FACTS_KEY, FORMAT, FORMAT_KEY, Facts, Typing
from nucleiflow.segmentation.members.network_input import INPUT_SCALE, INPUT_ZERO, LOGIT_SCALE, LOGIT_ZERO
from nucleiflow.training.network.model import CELLS_PX, REACH_PX, STRIDE_PX, NucleusNet
from nucleiflow.training.network.packing import pack
from nucleiflow.training.network.targets import TYPES

FULL_WEIGHTS = "full/"
OUTPUTS = ("maps", *(f"features_{cell_px}px" for cell_px in CELLS_PX))


class _ChannelsLast(nn.Module):
    """In the layout that 8-bit convolutions use, and without the pixel shuffle, which is slow in ONNX."""

    def __init__(self, network: NucleusNet) -> None:
        super().__init__()
        self.network = copy.deepcopy(network)
        del self.network.head[-1]

    def forward(self, density: Tensor) -> list[Tensor]:
        logits, features = self.network(density.permute(0, 3, 1, 2))
        return [output.permute(0, 2, 3, 1) for output in (logits, *features)]


class _CalibrationInputs(quantization.CalibrationDataReader):
    def __init__(self, densities: Tensor) -> None:
        self._left = ({"density": one[None].numpy()} for one in densities)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._left, None)


def save(network: NucleusNet, densities: Tensor, path: Path, has_types: bool = True) -> None:
    """Writes the network's file.

    Args:
        network: The trained network.
        densities: (n, 3, h, w), typical inputs, which set the range of each layer's 8 bits.
        path: Where to write.
        has_types: Whether its head for types was trained.
    """
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        model = _quantised(network, densities.permute(0, 2, 3, 1), Path(folder) / "network.onnx")
    outputs = OUTPUTS if has_types else OUTPUTS[:1]
    typing = (
        _typing(network, densities, [_scale_of(model, name) for name in outputs[1:]]) if has_types else None
    )
    facts = Facts(reach_px=REACH_PX, stride_px=STRIDE_PX, outputs=outputs, typing=typing)
    # Bytes in and bytes out: converting a tile to floats and back would cost a fifth of the time.
    model = Extractor(model).extract_model([_bytes_of("density")], [_bytes_of(name) for name in outputs])
    pack(model.graph)
    for name, weights in network.state_dict().items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights.numpy(), FULL_WEIGHTS + name))
    onnx.helper.set_model_props(model, {FORMAT_KEY: FORMAT, FACTS_KEY: facts.model_dump_json()})
    with written_whole(path) as partial:
        partial.write_bytes(model.SerializeToString())


def load(path: Path) -> NucleusNet:
    """The network with the full weights from the file at `path`. What format 1 lacks is left as new."""
    stored = (tensor for tensor in onnx.load(path).graph.initializer if tensor.name.startswith(FULL_WEIGHTS))
    network = NucleusNet()
    network.load_state_dict(
        {t.name.removeprefix(FULL_WEIGHTS): torch.tensor(onnx.numpy_helper.to_array(t)) for t in stored},
        strict=False,
    )
    return network


def _quantised(network: NucleusNet, densities: Tensor, scratch: Path) -> onnx.ModelProto:
    torch.onnx.export(
        _ChannelsLast(network).eval(),
        (densities[:1],),
        scratch,
        input_names=["density"],
        output_names=list(OUTPUTS),
        dynamic_axes={name: {1: f"{name}_rows", 2: f"{name}_columns"} for name in ("density", *OUTPUTS)},
        opset_version=17,
        dynamo=False,
    )
    last_convolution = _maker(onnx.load(scratch), "maps").input[0]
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
    return onnx.shape_inference.infer_shapes(onnx.load(scratch))


def _bytes_of(tensor: str) -> str:
    return f"{tensor}_QuantizeLinear_Output"


def _maker(model: onnx.ModelProto, tensor: str) -> onnx.NodeProto:
    return next(node for node in model.graph.node if tensor in node.output)


def _scale_of(model: onnx.ModelProto, tensor: str) -> float:
    """What one step of `tensor` is worth. It is never negative, so its zero is byte 0."""
    name = _maker(model, _bytes_of(tensor)).input[1]
    return next(onnx.numpy_helper.to_array(one).item() for one in model.graph.initializer if one.name == name)


@torch.no_grad()
def _typing(network: NucleusNet, densities: Tensor, feature_scales: list[float]) -> Typing:
    """The head for types, in 8 bits, for features whose bytes are worth `feature_scales`."""
    _, features = network.eval()(densities)
    lattice = torch.cartesian_prod(*2 * [torch.linspace(-0.9, 0.9, 16)]).expand(len(densities), -1, -1)
    steps = network.appearance_at(features, lattice).amax((0, 1)).clamp(min=0.01) / 255
    per_byte = torch.tensor(feature_scales).repeat_interleave(
        torch.tensor([one.shape[1] for one in features])
    )
    weights = network.appearance.weight.T * per_byte[:, None] / steps
    scales = weights.abs().amax(0) / 127
    describer = Describer(
        cells_px=CELLS_PX,
        weights=(weights / scales).round().int().tolist(),
        scales=scales.tolist(),
        biases=(network.appearance.bias / steps).tolist(),
    )
    head = (network.types.weight * steps).T
    return Typing(describer=describer, names=TYPES, weights=head.tolist(), biases=network.types.bias.tolist())
