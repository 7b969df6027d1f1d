"""A user does things at random for some nights. After each run the cohort agrees with a simple model.

NIGHTS and SEEDS in the environment make a longer search.
"""

import hashlib
import os
import random
import shutil
from collections import Counter
from dataclasses import dataclass, replace
from itertools import count

import pytest

NIGHTS, SEEDS = int(os.environ.get("NIGHTS", 6)), int(os.environ.get("SEEDS", 2))


@dataclass(frozen=True)
class File:
    sha256: str
    is_good: bool
    group: str = "x"
    mpp: str = ""


class User:
    def __init__(self, study, put_slide, seed):
        self.study, self.put_slide, self.chance, self.numbers = study, put_slide, random.Random(seed), count()
        self.has_sheet = seed % 2 == 1
        self.files, self.settings = {}, {"tile_px": 2048, "roi.seed": 0, "slide.tissue_gap_um": 150}
        self.last_files = {}
        self.results = Counter()  # How many rows have results for each content.
        self.gap_um = {}  # What each content was last analysed with, of the one setting that changes numbers.
        self.tables = {}
        self.used, self.may_segment, self.has_lost_checkpoints = set(), set(), False

    def new_path(self):
        path = (
            self.study.slides
            / self.chance.choice(["", "x", "y", f"z{next(self.numbers)}"])
            / f"{self.chance.randrange(4)}.svs"
        )
        if path in self.used:
            return self.new_path()
        self.used.add(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, path, is_good=True):
        self.put_slide(path, seed=self.chance.randrange(3))
        path.write_bytes(path.read_bytes() * is_good + f"{next(self.numbers)}".encode())
        self.files[path] = File(hashlib.sha256(path.read_bytes()).hexdigest(), is_good)
        self.may_segment.add(path)

    def add(self, _):
        self.write(self.new_path(), is_good=self.chance.random() < 0.8)

    def rescan(self, path):
        self.write(path, is_good=self.chance.random() < 0.8)

    def move(self, path):
        self.files[path.rename(self.new_path())] = self.files.pop(path)

    def copy(self, path):
        self.files[copy := shutil.copy(path, self.new_path())] = self.files[path]
        self.may_segment.add(copy)

    def touch(self, path):
        path.touch()

    def remove(self, path):
        if len(self.files) > 1:
            path.unlink()
            del self.files[path]

    def edit_sheet(self, path):
        mpp = self.chance.choice(["", "0.45"]) if self.has_sheet else ""
        self.may_segment.update([path] * (mpp != self.files[path].mpp))
        self.files[path] = replace(self.files[path], group=f"g{next(self.numbers)}", mpp=mpp)

    def change_setting(self, _):
        key = self.chance.choice(list(self.settings))
        self.settings[key] += 1
        self.may_segment.update(self.files if key != "roi.seed" else ())

    def lose_working_files(self, _):
        if self.last_files:
            shutil.rmtree(self.study.out / ".nucleiflow", ignore_errors=True)
            self.has_lost_checkpoints = True

    def spend_day(self, actions):
        """Each content meets at most one action a day, so the model need not guess what happened to it."""
        by_content = {file.sha256: path for path, file in self.files.items()}
        paths = self.chance.sample(sorted(by_content.values()), len(by_content))
        for action, path in zip(
            sorted(actions, key=lambda action: action == "change_setting"), paths, strict=False
        ):
            getattr(self, action)(path)

    def run_night(self):
        study = self.study
        if self.has_sheet:
            study.sheet(
                "path,group,mpp", *(f"{path},{file.group},{file.mpp}" for path, file in self.files.items())
            )
        settings = [f"{key}={value}" for key, value in self.settings.items()]
        if self.chance.random() < 0.5:
            (counter := study.root / "counter").unlink(missing_ok=True)
            kill = [
                r"rename .*/out/(?!.*\.snakemake)",
                "os.killpg(0, 9)",
                str(counter),
                self.chance.randrange(1, 40),
            ]
            study.run(*settings, fault=kill, status=None)
        ran = study.run(*settings, status=int(not all(file.is_good for file in self.files.values())))
        self.update_model()
        self.check(ran)
        self.last_files, self.may_segment = dict(self.files), set()

    def update_model(self):
        for path, file in self.last_files.items():
            self.results[file.sha256] -= file.is_good and self.files.get(path, file).sha256 != file.sha256
        present = Counter(file.sha256 for file in self.files.values() if file.is_good)
        self.results |= present
        self.gap_um |= dict.fromkeys(present, self.settings["slide.tissue_gap_um"])

    def check(self, ran):
        rows = self.study.rows
        listed = {row["path"]: row for row in rows.values() if "archived" not in row["flags"]}
        assert listed.keys() == set(map(str, self.files))
        for path, file in self.files.items():
            row = listed[str(path)]
            assert (row["status"], row["sha256"]) == (
                ("done", file.sha256) if file.is_good else ("failed", "")
            )
            assert row.get("group") == (file.group if self.has_sheet else None)
            if file.is_good:
                table = (self.study.out / "slides" / row["slide"] / "nuclei.csv").read_text()
                assert (int(row["nuclei"]), row["mpp"]) == (table.count("\n") - 1, file.mpp or "0.5")
                assert (
                    self.tables.setdefault((file.sha256, file.mpp, self.gap_um[file.sha256]), table) == table
                )
                assert (
                    "segment" not in ran.get(row["slide"], ())
                    or path in self.may_segment
                    or self.has_lost_checkpoints
                )
        assert Counter(row["sha256"] for row in rows.values() if row["status"] == "done") == self.results
        comparable = [key for key in self.results if self.gap_um[key] == self.settings["slide.tissue_gap_um"]]
        assert sorted(row["sha256"] for row in rows.values() if row["pooled"] == "True") == sorted(comparable)


ACTIONS = [
    "add",
    "rescan",
    "move",
    "copy",
    "touch",
    "remove",
    "edit_sheet",
    "change_setting",
    "lose_working_files",
]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_cohort_agrees_with_what_the_user_has(study, put_slide, nucleiflow, seed):
    user = User(study, put_slide, seed)
    for _ in range(3):
        user.write(user.new_path())
    actions = [action for _ in range(NIGHTS) for action in user.chance.sample(ACTIONS, len(ACTIONS))]
    for night in range(NIGHTS):
        user.run_night()
        user.spend_day(actions[3 * night :][:3])
    nucleiflow("verify", study.out)
