"""appearance.arrow: what the network saw in each nucleus, in the order of nuclei.parquet's rows."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from nucleiflow.core.user_files import require_regular_file
from nucleiflow.errors import InputError
from nucleiflow.export.geoparquet import METADATA_KEY
from nucleiflow.export.selection import SavedNuclei, everywhere

FILE_NAME = "appearance.arrow"
FORMAT_VERSION = 1


@contextmanager
def appearance_writer(folder: Path, network: str, width: int) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that appends uint8 (nuclei, `width`) to the file in `folder`.

    `network` is the digest of the network that made them: another's cannot be compared with them.
    """
    about = json.dumps({"format_version": FORMAT_VERSION, "network": network})
    schema = pa.schema([("appearance", pa.list_(pa.uint8(), width))], {METADATA_KEY: about})
    with (folder / FILE_NAME).open("wb") as file, pa.ipc.new_file(file, schema) as writer:
        yield lambda rows: writer.write_batch(
            pa.record_batch([pa.FixedSizeListArray.from_arrays(rows.ravel(), width)], schema)
        )


def read_appearance(slide_folder: Path) -> tuple[str, np.ndarray]:
    """The digest of the network, and uint8 (nuclei, bytes), from a slide's folder of results.

    A slide whose method describes no appearance gives "" and (nuclei, 0).
    """
    path, nuclei = slide_folder / FILE_NAME, SavedNuclei(slide_folder).count(everywhere())
    if not path.exists():
        return "", np.empty((nuclei, 0), np.uint8)
    damaged = InputError(f"{path} is damaged, or is another slide's. Run `nucleiflow verify` on the results.")
    try:
        require_regular_file(path)
        with path.open("rb") as file:
            table = pa.ipc.open_file(file).read_all()
        about = json.loads((table.schema.metadata or {})[METADATA_KEY])
        if is_known := about["format_version"] <= FORMAT_VERSION:
            table.validate(full=True)
            column = table["appearance"].combine_chunks()
            network, rows = about["network"], column.flatten().to_numpy().reshape(-1, column.type.list_size)
    except (OSError, KeyError, ValueError, pa.ArrowException) as error:
        raise damaged from error
    if not is_known:
        raise InputError(f"{path} was written by a later nucleiflow. Upgrade it to read the file.")
    if len(rows) != nuclei:
        raise damaged
    return network, rows
