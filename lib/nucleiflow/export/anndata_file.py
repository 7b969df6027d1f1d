"""Nuclei as AnnData, in HDF5 or in Zarr.

This follows anndata's specification of its files. The library itself would need the whole cohort in memory.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nucleiflow import __version__
from nucleiflow.export.joined import BATCH_NUCLEI, POSITION, Joined

FORMAT_VERSION = 1
Group = Any  # of h5py or of zarr

_ENCODINGS = {"anndata": "0.1.0", "dict": "0.1.0"}  # Every other is at 0.2.0.


def write_h5ad(path: Path, nuclei: Joined) -> None:
    """Writes the `nuclei` to `path`."""
    with h5py.File(path, "w") as file:
        write_anndata(file, nuclei, re.compile(r"[/\x00-\x1f]|^\.$"))


def write_anndata(root: Group, nuclei: Joined, forbidden: re.Pattern[str]) -> None:
    """Writes the `nuclei` into `root`. In the names of columns, what is `forbidden` becomes an underscore."""
    count, categories = sum(nuclei.counts), nuclei.texts()
    _mark(root, "anndata")
    features = _array(root, "X", (count, len(nuclei.features)), np.float32)
    places = _array(add_group(root, "obsm"), "spatial", (count, 2), np.float64)
    put(add_group(root, "var", "dataframe", _frame([], root)), "_index", nuclei.features)

    fields = [field for field in nuclei.schema if field.name not in {*nuclei.features, *POSITION}]
    names = safe_names([field.name for field in fields], forbidden)
    obs = add_group(root, "obs", "dataframe", _frame(names, root))
    index, columns = _array(obs, "_index", (count,), str), {}
    for field, name in zip(fields, names, strict=True):
        if field.name in categories:
            columns[field.name] = add_categorical(obs, name, categories[field.name], count)
        else:
            columns[field.name] = _array(obs, name, (count,), field.type.to_pandas_dtype())

    for number, table in enumerate(nuclei.batches()):
        rows = slice(number * BATCH_NUCLEI, number * BATCH_NUCLEI + len(table))
        features[rows], places[rows] = (
            _matrix(table, nuclei.features, features.dtype),
            _matrix(table, POSITION, float),
        )
        ids = pc.binary_join_element_wise(table["slide"], table["nucleus_id"].cast(pa.string()), ":")
        index[rows] = ids.to_numpy()
        for name, array in columns.items():
            if name in categories:
                codes = pc.index_in(table[name], pa.array(categories[name], pa.string()))
                array[rows] = codes.fill_null(-1).to_numpy()
            else:
                array[rows] = table[name].to_numpy()

    about: dict[str, Any] = {"nucleiflow": {"version": __version__, "format_version": str(FORMAT_VERSION)}}
    if "cell_type" in categories:
        colours = {kind.name: bytes(kind.colour).hex() for one in nuclei.slides for kind in one.saved.legend}
        about["cell_type_colors"] = [f"#{colours[name]}" for name in categories["cell_type"]]
    put(root, "uns", about)


def safe_names(names: Sequence[str], forbidden: re.Pattern[str]) -> list[str]:
    """`names` with an underscore for what is `forbidden`, and numbered where they are then alike."""
    found: dict[str, str] = {}
    for name in names:
        plain = unique = forbidden.sub("_", name)
        number = 1
        while unique.casefold() in found:
            unique = f"{plain}_{(number := number + 1)}"
        found[unique.casefold()] = unique
    return list(found.values())


def add_group(parent: Group, name: str, encoding: str = "dict", attributes: Mapping[str, Any] = {}) -> Group:
    """A new group of that `name` in `parent`, which anndata reads as `encoding` with these `attributes`."""
    group = _mark(parent.create_group(name), encoding)
    group.attrs.update(attributes)
    return group


def add_categorical(frame: Group, name: str, categories: list[str], count: int) -> Any:
    """Adds a column of that `name` and these `categories` to `frame`. Returns its `count` codes to fill."""
    group = add_group(frame, name, "categorical", {"ordered": False})
    put(group, "categories", categories)
    return _array(group, "codes", (count,), np.int32)


def put(parent: Group, name: str, value: str | Sequence[str] | dict[str, Any]) -> None:
    """Writes `value` under `name` in `parent`: a text, a list of texts, or a dict of such."""
    if isinstance(value, dict):
        group = add_group(parent, name)
        for key, item in value.items():
            put(group, key, item)
    else:
        texts = np.array(value, object)
        _array(parent, name, texts.shape, str)[...] = texts


def _array(parent: Group, name: str, shape: tuple[int, ...], kind: Any) -> Any:
    encoding = "array" if kind is not str else "string-array" if shape else "string"
    if isinstance(parent, h5py.Group):
        return _mark(
            parent.create_dataset(name, shape, h5py.string_dtype() if kind is str else kind), encoding
        )
    chunks = (BATCH_NUCLEI, *shape[1:])[: len(shape)]
    return _mark(parent.create_array(name, shape=shape, dtype=kind, chunks=chunks), encoding)


def _mark(element: Any, encoding: str) -> Any:
    element.attrs.update({"encoding-type": encoding, "encoding-version": _ENCODINGS.get(encoding, "0.2.0")})
    return element


def _frame(columns: list[str], root: Group) -> dict[str, Any]:
    order = np.array(columns, h5py.string_dtype()) if isinstance(root, h5py.Group) else columns
    return {"_index": "_index", "column-order": order}


def _matrix(table: pa.Table, names: Sequence[str], kind: Any) -> np.ndarray:
    return np.array([table[name].to_numpy() for name in names], kind).T
