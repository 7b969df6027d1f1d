"""How far one slide has got."""

from pydantic import BaseModel, Field

from nucleiflow import __version__
from nucleiflow.cohort.checksums import digest
from nucleiflow.cohort.folder import OutputFolder
from nucleiflow.cohort.records.registry import Record, Setback
from nucleiflow.cohort.records.stored import Stored
from nucleiflow.workflow.stages import STAGES, Recipe


class Timing(BaseModel):
    wall_s: float = 0
    cpu_s: float = 0


class SlideState(Stored):
    sha256: str | None = None
    started: dict[str, str] = Field(default_factory=dict)
    """The key that each stage's folder was begun with."""
    finished: dict[str, Timing] = Field(default_factory=dict)
    setting_mpp: float | None = None
    """The `mpp` setting, if the slide had no pixel size of its own."""
    tissue_mm2: float | None = None
    batch: str | None = None
    """Set while a job works on the slide, and left behind if that job is killed."""
    activity: str = ""
    unfinished_tries: int = 0
    setback: Setback | None = None
    refused_as: str | None = None
    """Set with a failure that will recur until the slide, the settings or the program changes."""

    @classmethod
    def of(cls, folder: OutputFolder, slide: str) -> "SlideState":
        return cls.read(folder.work(slide) / "state.json") or cls()

    def save(self, folder: OutputFolder, slide: str) -> None:
        self.write(folder.work(slide) / "state.json")

    def is_refused(self, record: Record, recipe: Recipe) -> bool:
        return self.refused_as == refusal_key(record, recipe)

    def has_other_mpp(self, recipe: Recipe) -> bool:
        return self.setting_mpp not in (None, recipe.mpp)

    def outstanding(self, record: Record, recipe: Recipe) -> list[str]:
        """The stages that must run before the slide can be published, in order."""
        stale: list[str] = []
        for name, key in recipe.keys(record.inputs).items():
            is_good = name in self.finished and self.started.get(name) == key
            if not is_good or self.has_other_mpp(recipe) or set(STAGES[name].needs) & set(stale):
                stale.append(name)
        if "tile" not in stale and {"classify", "segment"} & set(stale):
            stale.insert(0, "tile")  # Tiles are temporary, and rebuilding them changes nothing.
        return stale


def refusal_key(record: Record, recipe: Recipe) -> str:
    return digest([recipe.keys(record.inputs), recipe.mpp, __version__])
