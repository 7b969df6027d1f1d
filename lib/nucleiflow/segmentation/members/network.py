"""A small convolutional network that votes on foreground and on depth within a nucleus."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np

from nucleiflow.core.kernel import kernel
from nucleiflow.segmentation.members import BaseVoter, Patch, Sight, State, Vote
from nucleiflow.segmentation.members import network_input as coding
from nucleiflow.segmentation.members.network_file import open_network, session_on_device
from nucleiflow.settings.members import Network
from nucleiflow.stain.reinhard import StainStatistics

# Each slide is brought to a staining strength in the middle of what the network was trained on.
TARGET_NUCLEAR_OD = 0.6
GAINS = (0.4, 3.0)
TARGET_COUNTERSTAIN_OD, COUNTERSTAIN_GAINS = 0.35, (0.8, 2.2)  # more would turn brown nuclei black

_LEVELS = np.arange(256)
_CHANCES = np.rint(255 / (1 + np.exp((coding.LOGIT_ZERO - _LEVELS) * coding.LOGIT_SCALE))).astype(np.uint8)
_FLATTENED = np.rint(255 * coding.flattened(_LEVELS / 255)).astype(np.uint8)


class Voter(BaseVoter[Network]):
    """Fits a gain that brings the slide's stain to the usual strength, and runs the network."""

    def check(self) -> None:
        session_on_device(self.settings)

    def sight(self) -> Sight:
        facts = open_network(self.settings).facts
        return Sight(facts.reach_px, facts.stride_px)

    def fit(self, samples: Sequence[Patch]) -> State:
        return {"gain": _gain(samples[0].stain) if samples else 1.0}

    def vote(self, state: State, patch: Patch) -> Vote:
        density = np.interp(restained_levels(state, patch.stain), _LEVELS, coding.NETWORK_INPUT)
        table = np.rint(density / coding.INPUT_SCALE + coding.INPUT_ZERO).clip(0, 255).astype(np.uint8)
        network = open_network(self.settings)
        session, typing = session_on_device(self.settings), network.facts.typing
        coded = np.empty((1, *patch.rgb.shape), np.uint8)
        _look_up(patch.rgb.ravel(), table.ravel(), coded.ravel())
        logits, *features = session.run(None, {session.get_inputs()[0].name: coded})
        maps = np.empty((2, *patch.analysed.shape), np.uint8)
        _shuffle(logits[0], _CHANCES, maps)
        depth = cv2.LUT(maps[1], _FLATTENED) if network.has_pointed_depth else maps[1]
        return Vote(maps[0], depth, partial(typing.describer, features) if typing else None)


def restained_levels(state: State, stain: StainStatistics) -> np.ndarray:
    """(256, 1, 3): what each level of a slide with this `state` and `stain` is shown to the network as."""
    return 255 * np.minimum(_LEVELS[:, None, None] / stain.glass, 1) ** state["gain"]


def _gain(stain: StainStatistics) -> float:
    if stain.counterstain_od:
        return round(float(np.clip(TARGET_COUNTERSTAIN_OD / stain.counterstain_od, *COUNTERSTAIN_GAINS)), 3)
    return round(float(np.clip(TARGET_NUCLEAR_OD / max(sum(stain.nuclear_od) / 3, 1e-3), *GAINS)), 3)


@kernel
def _look_up(rgb: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """Fills `out` from `table`, uint8 (256 * 3,), for the flat uint8 `rgb`. `cv2.LUT` takes twice as long."""
    for pixel in range(len(rgb) // 3):
        for channel in range(3):
            out[3 * pixel + channel] = table[3 * rgb[3 * pixel + channel] + channel]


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
