"""Opens a network's file: an ONNX graph that states how far it sees and what it gives."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from nucleiflow.core.files import state_of
from nucleiflow.errors import InputError
from nucleiflow.segmentation.members.appearance import Describer
from nucleiflow.settings.segmentation import SegmentationSettings

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

SHIPPED_WEIGHTS = Path(__file__).with_name("network.onnx")
FORMAT_KEY, FORMAT, FACTS_KEY = "nucleiflow_network", "2", "nucleiflow_facts"
MAX_REACH_PX = 120  # the tile store keeps this much round the tissue

CPU = "CPUExecutionProvider"
# By default it times every algorithm again for each size of window, and rounds products to 10 bits.
CUDA = "CUDAExecutionProvider", {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}
_OPENING_GPU = Lock()  # or each thread's first tile would open it


class TypeHead(NamedTuple):
    """softmax(appearance @ weights + biases) is the calibrated chance of each type."""

    names: tuple[str, ...]
    weights: np.ndarray  # float64 (appearance, types)
    biases: np.ndarray
    network: str  # the digest of its file: the appearances of two networks cannot be compared


class Typing(BaseModel):
    """What turns the graph's features into each nucleus's appearance, and that into its type."""

    describer: Describer
    names: tuple[str, ...]
    weights: list[list[float]]
    biases: list[float]


class Facts(BaseModel):
    """What a file says of itself. The defaults are those of format 1, which said nothing."""

    reach_px: int = Field(68, ge=0, le=MAX_REACH_PX)
    stride_px: int = Field(8, gt=0, le=64, multiple_of=8)
    outputs: tuple[str, ...] = ("maps",)  # then the features of each scale, if it has `typing`
    typing: Typing | None = None


@dataclass(frozen=True)
class OpenNetwork:
    """A network that is ready to run on one thread of a CPU."""

    model: bytes
    session: "InferenceSession"
    facts: Facts
    digest: str
    has_pointed_depth: bool  # format 1's rises in a straight line, and the thresholds suit a flat top

    @property
    def type_head(self) -> TypeHead | None:
        """None if the network gives no types."""
        if not (typing := self.facts.typing):
            return None
        return TypeHead(typing.names, np.array(typing.weights), np.array(typing.biases), self.digest)


def open_network(settings: SegmentationSettings) -> OpenNetwork:
    """The network that `settings` name. It needs no GPU, whichever device they name.

    Raises:
        InputError: The file is not a network.
    """
    weights = settings.network_weights or SHIPPED_WEIGHTS
    try:
        return _opened(weights.absolute(), state_of(weights))
    except (OSError, LookupError, ValidationError) as error:
        raise InputError(
            f"{weights} is not a network that this version reads. Make one with `nucleiflow train network`."
        ) from error


def session_on_device(settings: SegmentationSettings) -> "InferenceSession":
    """What runs the network that `settings` name: in 8 bits on a CPU, and in floats on a GPU.

    Raises:
        InputError: The file is not a network, or CUDA is asked for and cannot be used.
    """
    network = open_network(settings)
    if settings.network_device == "cpu":
        return network.session
    with _OPENING_GPU:
        return _on_gpu(network.model)


def close_networks() -> None:
    """Frees the buffers of the networks that are open."""
    _opened.cache_clear()
    _on_gpu.cache_clear()


@lru_cache(maxsize=2)
def _opened(weights: Path, _state: tuple[int, ...]) -> OpenNetwork:
    from onnxruntime.capi import onnxruntime_pybind11_state as errors

    model = weights.read_bytes()
    try:
        session = _session(model, CPU, {})
    except (errors.InvalidProtobuf, errors.InvalidArgument, errors.InvalidGraph, errors.Fail) as error:
        raise LookupError from error
    stated = session.get_modelmeta().custom_metadata_map
    facts = {"1": "{}", FORMAT: stated.get(FACTS_KEY, "")}[stated[FORMAT_KEY]]
    digest = hashlib.sha256(model).hexdigest()[:16]
    return OpenNetwork(model, session, Facts.model_validate_json(facts), digest, stated[FORMAT_KEY] == "1")


@lru_cache(maxsize=2)
def _on_gpu(model: bytes) -> "InferenceSession":
    from onnxruntime import get_available_providers

    provider, options = CUDA
    if provider in get_available_providers() and find_spec("onnx"):
        from nucleiflow.segmentation.members.float_graph import in_floats

        session = _session(in_floats(model), provider, options)
        if provider in session.get_providers():  # it falls back to the CPU in silence
            return session
    raise InputError(
        "segmentation.network_device is cuda, but ONNX Runtime cannot use CUDA here. Install nucleiflow's "
        "`cuda` extra, replace the onnxruntime package with onnxruntime-gpu and run on a GPU node, or set "
        "it to cpu."
    )


def _session(model: bytes, provider: str, provider_options: dict[str, str]) -> "InferenceSession":
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # or every size of window would keep its own buffers
    options.log_severity_level = 3  # or it would warn that the full weights are unused
    return onnxruntime.InferenceSession(model, options, [provider], [provider_options])
