"""The file of a model of cell types: versioned plain JSON."""

from pathlib import Path
from typing import Annotated, Final, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from nucleiflow.cell_types.model import Feature, Layer, TypeModel
from nucleiflow.core.files import write_text
from nucleiflow.core.user_files import read_text
from nucleiflow.errors import InputError
from nucleiflow.features.catalogue import NUMERIC
from nucleiflow.stain_types import STAIN_TYPES

FORMAT: Final = "nucleiflow cell types"
MAX_TYPES = 12

Byte = Annotated[int, Field(ge=0, le=255)]


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: Literal["nucleiflow cell types"]
    version: Literal[1]
    names: list[Annotated[str, Field(min_length=1)]] = Field(min_length=2, max_length=MAX_TYPES)
    colours: list[tuple[Byte, Byte, Byte]]
    network: str
    stain_type: str = "he"
    features: list[Feature]
    weights: list[list[float]] = Field(min_length=1)
    biases: list[float]

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.stain_type not in STAIN_TYPES:
            raise ValueError(f"it is for the unknown stain {self.stain_type!r}")
        known = {*NUMERIC} & {*STAIN_TYPES[self.stain_type].columns}
        if unknown := [feature.column for feature in self.features if feature.column not in known]:
            raise ValueError(f"it reads the unknown column {unknown[0]!r}")
        counts = {len(set(self.names)), len(self.colours), len(self.biases), *map(len, self.weights)}
        if counts != {len(self.names)} or np.sign(len(self.weights) - len(self.features)) != bool(
            self.network
        ):
            raise ValueError("its parts do not fit together")
        return self


def require_replaceable(path: Path) -> None:
    """Raises InputError unless saving a model as `path` would cost no other kind of file, such as marks."""
    if path.suffix.lower() != ".json" or (path.exists() and FORMAT not in read_text(path)[:100]):
        raise InputError(f"{path} cannot hold the model. Give --out a name of its own that ends in .json.")


def write_model(model: TypeModel, path: Path) -> None:
    """Saves `model` as `path`, exactly."""
    stored = _File(
        format=FORMAT,
        version=1,
        names=list(model.names),
        colours=list(model.colours),
        network=model.network,
        stain_type=model.stain_type,
        features=list(model.features),
        weights=model.layer.weights.tolist(),
        biases=model.layer.biases.tolist(),
    )
    write_text(path, stored.model_dump_json() + "\n")


def read_model(path: Path) -> TypeModel:
    """The model in `path`. Raises InputError if it holds none."""
    try:
        stored = _File.model_validate_json(read_text(path))
    except ValidationError as error:
        faults = error.errors()
        fault = next((f for f in faults if f["loc"][:1] in (("format",), ("version",))), faults[0])
        cause = ": ".join([*map(str, fault["loc"][:1]), fault["msg"]])
        raise InputError(
            f"{path} is not a model of cell types that this version reads ({cause}). "
            "Make one with `nucleiflow train types`."
        ) from error
    layer = Layer(np.array(stored.weights), np.array(stored.biases))
    return TypeModel(
        tuple(stored.names),
        tuple(stored.colours),
        tuple(stored.features),
        stored.network,
        layer,
        stored.stain_type,
    )
