"""The model file: versioned plain JSON."""

from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from nucleiflow.errors import InputError
from nucleiflow.settings.tissue_classes import TissueClassSettings
from nucleiflow.tissue.classes.familiarity import Familiarity
from nucleiflow.tissue.classes.grnn import Grnn
from nucleiflow.tissue.classes.palette import UNKNOWN
from nucleiflow.tissue.classes.version_1 import derive_familiarity
from nucleiflow.tissue.classes.windows import STRUCTURE_COUNT, Description, Texture

MAX_CLASSES = 12
MAX_WINDOW_SQUARES = 15


class TissueModel(BaseModel):
    """A `Grnn` and a `Familiarity`, with the classes' names and the kind of features that they take."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True)

    format: Literal["nucleiflow tissue classes"]
    version: Literal[1, 2]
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
    # Version 1 has neither of these.
    whitening: list[list[float]] = []
    anchors: list[list[float]] = []

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        feature_count = self.description.feature_count
        axis_count = feature_count if self.version == 1 else len(self.classes) - 1
        judged_widths = {len(self.whitening), *map(len, self.whitening + self.anchors)}
        if (
            {len(self.centre), len(self.projection)} != {feature_count}
            or set(map(len, [*self.projection, *self.patterns])) != {axis_count}
            or (self.version > 1 and (judged_widths != {STRUCTURE_COUNT} or not self.anchors))
            or len(self.targets) != len(self.patterns)
            or set(self.targets) != set(range(len(self.classes)))
            or len(set(self.classes)) < len(self.classes)
            or self.window_squares % 2 == 0
        ):
            raise ValueError("its parts do not fit together")
        return self

    @classmethod
    def of(
        cls,
        network: Grnn,
        familiarity: Familiarity,
        classes: list[str],
        description: Description,
        accuracy: float,
    ) -> Self:
        """The model to save.

        Args:
            network: The fitted network.
            familiarity: What it knows.
            classes: The names of its targets, in order.
            description: The features that both were fitted to.
            accuracy: The share of points that were classed rightly when left out.
        """
        return cls(
            format="nucleiflow tissue classes",
            version=2,
            classes=classes,
            texture=description.texture,
            window_cells=description.window_squares,
            leave_one_out_accuracy=accuracy,
            spread=network.spread,
            centre=network.centre.tolist(),
            projection=network.projection.tolist(),
            patterns=network.patterns.round(4).tolist(),
            targets=network.targets.tolist(),
            whitening=familiarity.whitening.round(7).tolist(),
            anchors=familiarity.anchors.round(4).tolist(),
        )

    @property
    def description(self) -> Description:
        """The features that the model takes."""
        return Description(self.texture, self.window_squares, with_structure=self.version > 1)

    @property
    def unknown_code(self) -> int:
        """That of a taught class called unknown, in any letter case; else the one after the last class."""
        names = self.classes if UNKNOWN in self.classes else [name.casefold() for name in self.classes]
        return [*names, UNKNOWN].index(UNKNOWN) + 1

    @property
    def mapped_classes(self) -> list[str]:
        """The classes of a map, in the order of their codes. One of them is `unknown`."""
        return [*self.classes[: self.unknown_code - 1], UNKNOWN, *self.classes[self.unknown_code :]]

    def code_of(self, name: str) -> int:
        """The code in a map of the class `name`, which was taught or is `unknown`."""
        return self.unknown_code if name == UNKNOWN else self.classes.index(name) + 1

    @cached_property
    def familiarity(self) -> Familiarity:
        """What tells known tissue from unknown."""
        if self.version == 1:
            return derive_familiarity(self.network, self.texture)
        return Familiarity(np.array(self.whitening), np.array(self.anchors))

    @cached_property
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
    if absent := sorted(settings.clean.keys() - {*model.classes, UNKNOWN}):
        raise InputError(
            f"tissue_classes.clean names {absent[0]!r}, but the classes of {settings.model} are "
            f"{', '.join(model.mapped_classes)}. Use one of those."
        )
    return model
