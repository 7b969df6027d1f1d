"""The model file: versioned plain JSON."""

from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from nucleiflow.errors import InputError
from nucleiflow.settings.tissue_classes import TissueClassSettings
from nucleiflow.tissue.classes.grnn import Grnn

Texture = Literal["fourier", "glcm"]

MAX_CLASSES = 12
MAX_WINDOW_SQUARES = 15
FEATURE_COUNTS = {"fourier": 19, "glcm": 25}


class TissueModel(BaseModel):
    """A `Grnn`, with its classes' names and the kind of features that it takes."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True)

    format: Literal["nucleiflow tissue classes"]
    version: Literal[1]
    classes: list[str] = Field(min_length=2, max_length=MAX_CLASSES)
    texture: Texture
    # The file's format fixes the key's name.
    window_squares: int = Field(alias="window_cells", ge=3, le=MAX_WINDOW_SQUARES)
    leave_one_out_accuracy: float
    spread: float = Field(gt=0)
    centre: list[float]
    projection: list[list[float]]
    patterns: list[list[float]]
    targets: list[int]

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        widths = {len(self.projection), *map(len, [self.centre, *self.projection, *self.patterns])}
        if (
            widths != {FEATURE_COUNTS[self.texture]}
            or len(self.targets) != len(self.patterns)
            or set(self.targets) != set(range(len(set(self.classes))))
            or self.window_squares % 2 == 0
        ):
            raise ValueError("its parts do not fit together")
        return self

    @classmethod
    def of(
        cls, network: Grnn, classes: list[str], texture: Texture, window_squares: int, accuracy: float
    ) -> Self:
        """The model to save.

        Args:
            network: The fitted network.
            classes: The names of its targets, in order.
            texture: The kind of features that it was fitted to.
            window_squares: The side of the windows that they describe.
            accuracy: The share of points that were classed rightly when left out.
        """
        return cls(
            format="nucleiflow tissue classes",
            version=1,
            classes=classes,
            texture=texture,
            window_cells=window_squares,
            leave_one_out_accuracy=accuracy,
            spread=network.spread,
            centre=network.centre.tolist(),
            projection=network.projection.tolist(),
            patterns=network.patterns.round(4).tolist(),
            targets=network.targets.tolist(),
        )

    def network(self) -> Grnn:
        """The network, ready to vote."""
        centre, projection, patterns, targets = map(
            np.array, (self.centre, self.projection, self.patterns, self.targets)
        )
        return Grnn(centre, projection, patterns, targets, self.spread)


def load_model(settings: TissueClassSettings) -> TissueModel:
    """Reads the model that `settings` name, and checks that they clean only classes that it has."""
    if settings.model is None:
        raise InputError("tissue_classes.model is not set. Make a model with `nucleiflow tissue train`.")
    try:
        model = TissueModel.model_validate_json(settings.model.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {settings.model}: {error.strerror}.") from error
    except ValidationError as error:
        fault = error.errors()[0]
        cause = ": ".join([*map(str, fault["loc"][:1]), fault["msg"]])
        raise InputError(
            f"{settings.model} is not a tissue model that this version reads ({cause}). "
            "Make one with `nucleiflow tissue train`."
        ) from error
    if unknown := sorted(settings.clean.keys() - model.classes):
        raise InputError(
            f"tissue_classes.clean names {unknown[0]!r}, but the classes of {settings.model} are "
            f"{', '.join(model.classes)}. Use one of those."
        )
    return model
