"""Reading slides and annotations, and storing their tiles."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nucleiflow.slides.slide import Slide, open_slide

__all__ = ["Slide", "open_slide"]


def __getattr__(name: str) -> Any:
    # Lazy, so that looking for slides (`formats`) loads no numerical library.
    if name in __all__:
        from nucleiflow.slides import slide

        return getattr(slide, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
