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
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with (folder / FILE_NAME).open("wb") as file, pa.ipc.new_file(file, schema, options=options) as writer:
        yield lambda rows: writer.write_batch(
            pa.record_batch([pa.FixedSizeListArray.from_arrays(rows.ravel(), width)], schema)
        )


def read_appearance(slide_folder: Path) -> tuple[str, np.ndarray]:
    """The digest of the network, and uint8 (nuclei, bytes), from a slide's folder of results.

    A slide whose method describes no appearance gives "" and (nuclei, 0).
    """
    nuclei = SavedNuclei(slide_folder).count(everywhere())
    if not (slide_folder / FILE_NAME).exists():
        return "", np.empty((nuclei, 0), np.uint8)
    with appearance_bands(slide_folder) as (network, width, bands):
        rows = np.concatenate([np.empty((0, width), np.uint8), *bands])
    if len(rows) != nuclei:
        raise _damaged(slide_folder / FILE_NAME)
    return network, rows


@contextmanager
def appearance_bands(slide_folder: Path) -> Iterator[tuple[str, int, Iterator[np.ndarray]]]:
    """Yields the network, the bytes for a nucleus, and the rows of each row group in a `slide_folder`."""
    path = slide_folder / FILE_NAME
    try:
        require_regular_file(path)
        with path.open("rb") as file:
            reader = pa.ipc.open_file(file)
            about = json.loads((reader.schema.metadata or {})[METADATA_KEY])
            if about["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a later nucleiflow. Upgrade it to read the file.")
            batches = map(reader.get_batch, range(reader.num_record_batches))
            yield about["network"], reader.schema.field("appearance").type.list_size, map(_rows, batches)
    except InputError:
        raise
    except (OSError, KeyError, ValueError, pa.ArrowException) as error:
        raise _damaged(path) from error


def _rows(batch: pa.RecordBatch) -> np.ndarray:
    batch.validate(full=True)
    return batch["appearance"].flatten().to_numpy().reshape(-1, batch["appearance"].type.list_size)


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged, or is another slide's. Run `nucleiflow verify` on the results.")
