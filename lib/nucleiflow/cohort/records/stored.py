"""What every JSON file of the output folder has in common."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from nucleiflow.core.files import write_text
from nucleiflow.errors import InputError


class Stored(BaseModel):
    format_version: Literal[1] = 1

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None when the file is absent or damaged: whatever it stood for is then done again."""
        try:
            return cls.model_validate_json(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValidationError as error:
            if any(fault["loc"] == ("format_version",) for fault in error.errors()):
                raise InputError(f"{path} is from a later version of nucleiflow. Upgrade this one.") from None
            return None

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json(indent=1) + "\n")
