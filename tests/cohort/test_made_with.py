from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.made_with import keep_cores


def test_only_the_current_table_of_cores_is_kept(tmp_path):
    folder = OutputFolder(tmp_path / "out")
    for name in ("first.csv", "second.csv"):
        (tmp_path / name).write_text(name)
        (copy,) = keep_cores(folder, tmp_path / name)
    assert (folder.root / copy).read_text() == "second.csv"
    assert list(folder.made_with.glob("*/*")) == [folder.root / copy]
    assert keep_cores(folder, None) == {} and not list(folder.made_with.glob("*/*"))
