"""The type of each nucleus, from its appearance to the network and its row of the table."""

from nucleiflow.cell_types.loading import BUILTIN, load_model, model_in
from nucleiflow.cell_types.model import TypeModel

__all__ = ["BUILTIN", "TypeModel", "load_model", "model_in"]
