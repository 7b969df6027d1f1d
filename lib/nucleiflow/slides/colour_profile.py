"""Back to sRGB from the colour spaces that cameras and picture editors save in, such as Adobe RGB."""

import io
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image, ImageCms

from nucleiflow.slides.source import Level

SAME_WITHIN = 2  # of 255: a profile that changes no colour by more is sRGB


def in_srgb(levels: list[Level], profile: bytes | None) -> list[Level]:
    """The uint8 `levels`, converted if their ICC `profile` is that of another standard RGB space.

    A scanner's calibration is not applied, or a slide would differ from a copy that was exported without it.
    """
    transform = _transform(profile) if isinstance(profile, bytes) else None
    return [replace(one, decode=partial(_decode, one, transform)) for one in levels] if transform else levels


def _transform(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    try:
        stated = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        is_table = stated.profile.clut[ImageCms.Intent.PERCEPTUAL][0]  # type: ignore[index]
        if is_table or stated.profile.device_class == "scnr":
            return None
        transform = ImageCms.buildTransform(stated, ImageCms.createProfile("sRGB"), "RGB", "RGB")
    except (OSError, ImageCms.PyCMSError):  # Viewers also pass over a profile that is broken, or not for RGB.
        return None
    colours = (60 + 60 * np.indices((4, 4, 4))).reshape(3, 8, 8).T.astype(np.uint8)
    return (
        transform
        if np.abs(_converted(colours, transform) - colours.astype(int)).max() > SAME_WITHIN
        else None
    )


def _decode(level: Level, transform: ImageCms.ImageCmsTransform, row: int, column: int) -> np.ndarray | None:
    if (pixels := level.decode(row, column)) is None:
        return None
    return np.dstack([_converted(pixels[..., :3], transform), pixels[..., 3:]])


def _converted(rgb: np.ndarray, transform: ImageCms.ImageCmsTransform) -> np.ndarray:
    return np.asarray(transform.apply(Image.fromarray(np.ascontiguousarray(rgb))))
