"""The model that `types.model` names, checked against the network that will describe the nuclei."""

from pathlib import Path

import numpy as np

from nucleiflow.cell_types.model import Layer, TypeModel
from nucleiflow.cell_types.model_file import read_model
from nucleiflow.cell_types.palette import type_colours
from nucleiflow.errors import InputError
from nucleiflow.segmentation import TypeHead, type_head
from nucleiflow.settings import Settings
from nucleiflow.stain_types import HE, STAIN_TYPES

BUILTIN = "builtin"


def model_in(settings: Settings) -> TypeModel | None:
    """The model that `settings` name, if any. Raises InputError if it cannot serve its stain's network."""
    if not (model := settings.types.model):
        return None
    stain_type = HE if model == BUILTIN else STAIN_TYPES[read_model(Path(model)).stain_type]
    return load_model(model, type_head(stain_type.adapted(settings)))


def load_model(model: str | Path, head: TypeHead | None) -> TypeModel:
    """Loads a model of cell types.

    Args:
        model: The text `builtin`, or a file from `nucleiflow train types`.
        head: The network's own classifier, or None if the settings give nuclei no appearance.

    Raises:
        InputError: If the model cannot be read, or needs another network.
    """
    if model == BUILTIN:
        return _builtin(head)
    loaded = read_model(Path(model))
    if loaded.network and head is None:
        raise InputError(
            f"{model} needs the network's appearance of each nucleus, which method=classical and older "
            "network weights do not give. Use the settings that it was trained with, or train it again on "
            "results made with these."
        )
    if loaded.network and head is not None and head.network != loaded.network:
        raise InputError(
            f"{model} was trained on nuclei from another network ({loaded.network}, not "
            f"{head.network}). Set segmentation.network_weights to that network, or run the marked "
            "slides with this one and repeat `nucleiflow train types`."
        )
    return loaded


def _builtin(head: TypeHead | None) -> TypeModel:
    if head is None:
        raise InputError(
            "types.model=builtin needs the network's type head, which method=classical and older network "
            "weights lack. Use method=hybrid with the shipped weights, or make a model with "
            "`nucleiflow train types`."
        )
    layer = Layer(np.array(head.weights, float, order="C"), np.array(head.biases, float))
    return TypeModel(tuple(head.names), type_colours(head.names, {}), (), head.network, layer)
