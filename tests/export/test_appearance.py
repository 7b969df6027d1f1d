import numpy as np
import pytest

from nucleiflow.core.masks import Masks
from nucleiflow.errors import InputError
from nucleiflow.export import appearance, geoparquet
from nucleiflow.export.appearance import appearance_writer, read_appearance
from nucleiflow.features.outlines import trace_outlines

ROWS = np.arange(15, dtype=np.uint8).reshape(3, 5)


def write_slide(folder, batches, nuclei=3):
    masks = Masks.from_labels(np.array([[1, 0, 2, 0, 3]]))[1]
    table = geoparquet.nucleus_table([], {}, "a", trace_outlines(masks, np.arange(3), (1, 5)))
    with geoparquet.open_writer(folder / "nuclei.parquet", [], geoparquet.About(1, 1, (0, 0), [])) as file:
        file.write_table(table[:nuclei])
    with appearance_writer(folder, "abc", 5) as append:
        for rows in batches:
            append(rows)
    return folder / "appearance.arrow"


@pytest.mark.parametrize(("batches", "nuclei"), [([ROWS[:1], ROWS[1:]], 3), ([], 0)])
def test_batches_come_back_as_one_array(tmp_path, batches, nuclei):
    write_slide(tmp_path, batches, nuclei)
    network, rows = read_appearance(tmp_path)
    assert (network, rows.dtype) == ("abc", np.uint8) and np.array_equal(rows, ROWS[:nuclei])


def test_a_cut_file_another_slide_s_and_a_later_one_are_refused(tmp_path, monkeypatch):
    path = write_slide(tmp_path, [ROWS[:2]])
    for content in (path.read_bytes(), path.read_bytes()[:-20], b""):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"appearance\.arrow is damaged"):
            read_appearance(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(appearance, "FORMAT_VERSION", 2)
        write_slide(tmp_path, [ROWS])
    with pytest.raises(InputError, match="later nucleiflow"):
        read_appearance(tmp_path)
