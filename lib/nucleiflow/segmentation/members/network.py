"""A small convolutional network that votes on foreground and on depth within a nucleus."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from nucleiflow.core.kernel import kernel
from nucleiflow.errors import InputError
from nucleiflow.segmentation.members import BaseVoter, Patch, State, Vote
from nucleiflow.segmentation.members import network_input as coding
from nucleiflow.settings.members import Network
from nucleiflow.stain.reinhard import StainStatistics

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

SHIPPED_WEIGHTS = Path(__file__).with_name("network.onnx")
FORMAT_KEY, FORMAT = "nucleiflow_network", "1"
PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}

# Each slide is brought to a staining strength in the middle of what the network was trained on.
TARGET_NUCLEAR_OD = 0.6
GAINS = (0.4, 3.0)

_LEVELS = np.arange(256)
_CHANCES = np.rint(255 / (1 + np.exp((coding.LOGIT_ZERO - _LEVELS) * coding.LOGIT_SCALE))).astype(np.uint8)


class Voter(BaseVoter[Network]):
    """Fits a gain that brings the slide's stain to the usual strength, and runs the network."""

    def check(self) -> None:
        self._session()

    def fit(self, samples: Sequence[Patch]) -> State:
        return {"gain": _gain(samples[0].stain) if samples else 1.0}

    def vote(self, state: State, patch: Patch) -> Vote:
        restained = 255 * np.minimum(_LEVELS[:, None, None] / patch.stain.glass, 1) ** state["gain"]
        density = np.interp(restained, _LEVELS, coding.NETWORK_INPUT)
        table = np.rint(density / coding.INPUT_SCALE + coding.INPUT_ZERO).clip(0, 255).astype(np.uint8)
        session = self._session()
        (logits,) = session.run(None, {session.get_inputs()[0].name: cv2.LUT(patch.rgb, table)[None]})
        maps = np.empty((2, *patch.analysed.shape), np.uint8)
        _shuffle(logits[0], _CHANCES, maps)
        return Vote(*maps)

    def _session(self) -> "InferenceSession":
        weights = self.settings.network_weights or SHIPPED_WEIGHTS
        try:
            return load_session(weights.read_bytes(), self.settings.network_device)
        except (OSError, LookupError) as error:
            raise InputError(
                f"{weights} is not a network that this version reads. "
                "Make one with `nucleiflow train network`."
            ) from error


def _gain(stain: StainStatistics) -> float:
    return round(float(np.clip(TARGET_NUCLEAR_OD / max(sum(stain.nuclear_od) / 3, 1e-3), *GAINS)), 3)


@lru_cache(maxsize=2)
def load_session(model: bytes, device: str) -> "InferenceSession":
    """A network that is ready to run on one thread.

    Args:
        model: The contents of its ONNX file.
        device: A key of PROVIDERS.

    Raises:
        InputError: CUDA is asked for, and cannot be used.
        LookupError: The file is not a network of this FORMAT.
    """
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as errors

    no_cuda = InputError(
        "segmentation.network_device is cuda, but ONNX Runtime cannot use CUDA here. Replace the onnxruntime "
        "package with onnxruntime-gpu and run on a GPU node, or set it to cpu."
    )
    if PROVIDERS[device] not in onnxruntime.get_available_providers():
        raise no_cuda
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # or every size of window would keep its own buffers
    options.log_severity_level = 3  # or it would warn that the full weights are unused
    try:
        session = onnxruntime.InferenceSession(model, options, providers=[PROVIDERS[device]])
    except (errors.InvalidProtobuf, errors.InvalidArgument, errors.InvalidGraph, errors.Fail) as error:
        raise LookupError from error
    if PROVIDERS[device] not in session.get_providers():  # it falls back to the CPU in silence
        raise no_cuda
    if session.get_modelmeta().custom_metadata_map.get(FORMAT_KEY) != FORMAT:
        raise LookupError
    return session


@kernel
def _shuffle(logits: np.ndarray, chances: np.ndarray, maps: np.ndarray) -> None:
    """Unpacks the network's output to full resolution.

    Args:
        logits: uint8 (h / 2, w / 2, 8): a 2 x 2 block of foreground, then one of depth.
        chances: uint8 (256,), the sigmoid of each coded logit.
        maps: uint8 (2, h, w), filled with foreground and depth.
    """
    for y in range(maps.shape[1]):
        for plane in range(2):
            source, row = logits[y // 2].reshape(-1)[4 * plane + 2 * (y % 2) :], maps[plane, y]
            for x in range(logits.shape[1]):
                row[2 * x], row[2 * x + 1] = chances[source[8 * x]], chances[source[8 * x + 1]]
