"""The slide formats that cannot be read, and how to turn each into one that can."""

from pathlib import Path

_BIO_FORMATS = "Convert it with `bioformats2raw SLIDE slide.ome.zarr`, or export it from QuPath as OME-TIFF."
_PHILIPS = (
    "Export it as TIFF from Philips's software, or convert it with `isyntax2raw write_tiles SLIDE raw.zarr` "
    "and `raw2ometiff --rgb raw.zarr slide.ome.tif`."
)
_VIEWER = "Export it as SVS or tiled TIFF from the scanner's software."

UNREAD = {
    **dict.fromkeys([".vsi", ".oir", ".oib", ".oif"], _BIO_FORMATS),  # Olympus
    **dict.fromkeys([".lif", ".lof", ".nd2", ".zvi", ".ims"], _BIO_FORMATS),
    **dict.fromkeys([".isyntax", ".i2syntax"], _PHILIPS),
    **dict.fromkeys([".kfb", ".sdpc", ".dyqx", ".tmap", ".mds", ".mdsx", ".zyp", ".ibl", ".tron"], _VIEWER),
    **dict.fromkeys([".webp", ".avif", ".heic", ".jxl", ".jxr"], "Save it as PNG or TIFF."),
    ".ets": f"Put its .vsi file beside the folder, and take that as the slide. {_BIO_FORMATS}",
    ".ozx": "Unzip it into a folder whose name ends in .ome.zarr.",
}


def how_to_convert(path: Path) -> str:
    """A sentence on converting the slide at `path`, whose format or variant cannot be read."""
    either = f"{_VIEWER[:-1]}, or convert it with `bioformats2raw SLIDE slide.ome.zarr`."
    return UNREAD.get(path.suffix.lower(), either)
