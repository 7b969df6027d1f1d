"""What every JSON file of the output folder has in common."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, ValidationError

from nucleiflow.core.files import write_text
from nucleiflow.errors import InputError

FORMAT_VERSION = 2


class Stored(BaseModel):
    format_version: int = Field(FORMAT_VERSION, le=FORMAT_VERSION)

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None when `path` is absent or damaged: whatever it stood for is then done again."""
        try:
            return cls.model_validate_json(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValidationError as error:
            if any(fault["loc"] == ("format_version",) for fault in error.errors()):
                raise InputError(f"{path} is from a later version of nucleiflow. Upgrade this one.") from None
            return None

    def write(self, path: Path) -> None:
        """Replaces `path` in one step."""
        write_text(path, self.model_dump_json(indent=1) + "\n")
