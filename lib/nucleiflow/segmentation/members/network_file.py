"""Opens a network's file: an ONNX graph that states how far it sees and what it gives."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from nucleiflow.errors import InputError
from nucleiflow.segmentation.members.appearance import Describer
from nucleiflow.settings.segmentation import SegmentationSettings

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

SHIPPED_WEIGHTS = Path(__file__).with_name("network.onnx")
FORMAT_KEY, FORMAT, FACTS_KEY = "nucleiflow_network", "2", "nucleiflow_facts"
PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
MAX_REACH_PX = 120  # the tile store keeps this much round the tissue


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
    """A network that is ready to run on one thread."""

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
    """The network that `settings` name, on their device.

    Raises:
        InputError: The file is not a network, or CUDA is asked for and cannot be used.
    """
    weights = settings.network_weights or SHIPPED_WEIGHTS
    try:
        status = weights.stat()
        return _opened(
            weights.absolute(), (status.st_ino, status.st_size, status.st_ctime_ns), settings.network_device
        )
    except (OSError, LookupError, ValidationError) as error:
        raise InputError(
            f"{weights} is not a network that this version reads. Make one with `nucleiflow train network`."
        ) from error


def close_networks() -> None:
    """Frees the buffers of the networks that are open."""
    _opened.cache_clear()


@lru_cache(maxsize=2)
def _opened(weights: Path, _version: tuple[int, ...], device: str) -> OpenNetwork:
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as errors

    no_cuda = InputError(
        "segmentation.network_device is cuda, but ONNX Runtime cannot use CUDA here. Replace the onnxruntime "
        "package with onnxruntime-gpu and run on a GPU node, or set it to cpu."
    )
    if PROVIDERS[device] not in onnxruntime.get_available_providers():
        raise no_cuda
    model, options = weights.read_bytes(), onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # or every size of window would keep its own buffers
    options.log_severity_level = 3  # or it would warn that the full weights are unused
    try:
        session = onnxruntime.InferenceSession(model, options, providers=[PROVIDERS[device]])
    except (errors.InvalidProtobuf, errors.InvalidArgument, errors.InvalidGraph, errors.Fail) as error:
        raise LookupError from error
    if PROVIDERS[device] not in session.get_providers():  # it falls back to the CPU in silence
        raise no_cuda
    stated = session.get_modelmeta().custom_metadata_map
    facts = {"1": "{}", FORMAT: stated.get(FACTS_KEY, "")}[stated[FORMAT_KEY]]
    digest = hashlib.sha256(model).hexdigest()[:16]
    return OpenNetwork(session, Facts.model_validate_json(facts), digest, stated[FORMAT_KEY] == "1")
