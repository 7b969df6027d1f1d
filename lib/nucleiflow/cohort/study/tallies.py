"""Each piece's summary in a form that adds up. It is kept, so that a slide's nuclei are read only once."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nucleiflow.cohort.study.pieces import Piece
from nucleiflow.core.files import written_whole
from nucleiflow.errors import InputError
from nucleiflow.features.catalogue import FLAGS
from nucleiflow.features.legend import legend_in
from nucleiflow.features.summary import Summary
from nucleiflow.features.tally import Tally

VERSION = 1
"""Raise it with any change to what a `Summary` holds or gives."""

_BATCH_ROWS = 200_000


def summary_of(piece: Piece, others: Sequence[Piece]) -> Summary:
    """The summary of `piece`. If its slide's table must be read, its `others` are tallied too."""
    try:
        return _load(piece)
    except (OSError, ValueError, pa.ArrowException):
        missing = {piece, *(other for other in others if not _path(other).exists())}
    summaries = _tally(piece.slide.results / "nuclei.parquet", list(missing))
    for one, summary in summaries.items():
        _save(one, summary)
    return summaries[piece]


def _empty(piece: Piece) -> Summary:
    """The features depend on the slide's stain, and on the release that measured it."""
    published = piece.slide.summary
    return Summary(legend_in(published), {column.removesuffix("_median") for column in published})


def _path(piece: Piece) -> Path:
    return piece.slide.tallies / f"{VERSION}-{piece.key}.parquet"


def _tally(table: Path, pieces: Sequence[Piece]) -> dict[Piece, Summary]:
    summaries = {piece: _empty(piece) for piece in pieces}
    features = {name for group in summaries[pieces[0]].groups for name in group.tallies}
    needed = {*features, *FLAGS, "region_id", "tissue_class", "cell_type"}
    try:
        with pq.ParquetFile(table) as file:
            present = needed.intersection(file.schema_arrow.names)
            for batch in file.iter_batches(_BATCH_ROWS, columns=present, use_threads=False):
                columns = {name: batch[name].to_numpy(zero_copy_only=False) for name in present}
                for piece, summary in summaries.items():
                    inside = np.isin(columns["region_id"], piece.region_ids) | (not piece.region_ids)
                    if inside.any():
                        summary.add(columns, np.flatnonzero(inside))
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{table} is damaged ({error}). Delete it, and run the same command.") from error
    return summaries


def _save(piece: Piece, summary: Summary) -> None:
    tallies = [tally for group in summary.groups for tally in group.tallies.values()]
    counters = [(group.counts, group.classes) for group in summary.groups]
    about = json.dumps({"sizes": [len(tally.steps) for tally in tallies], "counters": counters})
    columns = [np.concatenate(column) for column in zip(*tallies, strict=True)]
    table = pa.table(columns, Tally._fields, metadata={"about": about})
    with written_whole(_path(piece)) as partial:
        pq.write_table(
            table,
            partial,
            use_dictionary=False,
            column_encoding="DELTA_BINARY_PACKED",
            write_page_checksum=True,
        )


def _load(piece: Piece) -> Summary:
    summary = _empty(piece)
    with pq.ParquetFile(_path(piece), page_checksum_verification=True) as file:
        table = file.read(use_threads=False)
    about = json.loads(table.schema.metadata[b"about"])
    ends = np.cumsum(about["sizes"])[:-1]
    tallies = map(Tally, *(np.split(column.to_numpy(), ends) for column in table.columns))
    for group, (counts, classes) in zip(summary.groups, about["counters"], strict=True):
        group.counts.update(counts)
        group.classes.update(classes)
        group.tallies = {name: next(tallies) for name in group.tallies}
    return summary
