"""Where and when jobs run. None of this changes a result."""

from pydantic import Field, field_validator

from nucleiflow.settings.section import Section


class RunSettings(Section):
    settle_minutes: float = Field(0, ge=0)
    """A slide that changed more recently than this may still be being copied, and is left `waiting`."""
    threads: int | None = Field(None, ge=1)
    """Threads for each job. By default they follow from the slide's size and the free cores."""
    memory_mb: int | None = Field(None, ge=1)
    """Memory to request for a job's first try. By default it follows from the slide and the threads."""
    retries: int = Field(2, ge=0, le=10)
    """Further tries of a job that crashed or was killed, each with more memory and time."""
    retry_failed: bool = False
    """Try again the slides that were refused in an earlier run, though nothing about them has changed."""
    batch_mb: float | None = Field(None, ge=0)
    """Smaller files share jobs, up to this size in all. With 0, or if larger, each stage has a job.
    By default it is 500, and on one machine a larger file has one job for all its stages."""
    batch_mm2: float = Field(100, gt=0)
    """The same for slides whose area of tissue is known from an earlier run, in place of their size."""
    scratch: str | None = None
    """A full path for temporary tiles, or a variable such as `$TMPDIR`. By default the output folder."""
    keep_checkpoints: bool = True
    """Keep finished slides' small working files, so that a changed setting reruns only what it affects."""
    dask_address: str | None = None
    """The scheduler of a `dask.distributed` cluster that runs the tiles. By default threads run them."""

    @field_validator("scratch")
    @classmethod
    def _means_the_same_in_any_job(cls, scratch: str | None) -> str | None:
        if scratch and not scratch.startswith(("/", "~", "$")):
            raise ValueError("give a full path, or start with a variable")
        return scratch
