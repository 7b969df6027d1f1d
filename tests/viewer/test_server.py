"""Who and what the server answers, and results that are old, incomplete or read-only."""

import io
import json
import os
import re
import shutil
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urljoin, urlsplit
from urllib.request import urlopen
from uuid import uuid4

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from nucleiflow.errors import InputError
from nucleiflow.slides.annotations.marks import read_marks
from nucleiflow.viewer.cohort import Cohort
from nucleiflow.viewer.columns import Choice
from nucleiflow.viewer.marks import Edit
from nucleiflow.viewer.selection import Selection
from nucleiflow.viewer.tiles import Window


def ask(address, path, body=None, token=True, **headers):
    """The status and the body of the answer."""
    parts = urlsplit(address)
    query = f"{'&' if '?' in path else '?'}{parts.query}" if token else ""
    connection = HTTPConnection(parts.netloc)
    connection.request("POST" if body else "GET", path + query, body and json.dumps(body), headers)
    with connection.getresponse() as response:
        return response.status, response.read()


def point(x=50, y=50, kind="tissue"):
    geometry = {"type": "Point", "coordinates": [x, y]}
    return {"kind": kind, "add": [{"id": str(uuid4()), "geometry": geometry, "class_name": "fat"}]}


def pixels(picture):
    return np.asarray(Image.open(io.BytesIO(picture)).convert("RGBA")).astype(int)


def test_it_answers_only_with_the_token_at_a_loopback_name_and_to_its_own_page(address):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[0-9a-f]{48}", address)
    for path in ("/", "/cohort.csv", "/viewer/main.js", "/api/cohort", "/api/slides/ki67/image/0/0/0"):
        assert ask(address, path)[0] == 200
        for wrong in ("", "?token=", "?token=%C3%A9"):
            status, body = ask(address, path + wrong, token=False)
            assert status == 403 and b"needs its token" in body
    assert ask(address, "/", Host="localhost:9000")[0] == 200  # as through ssh -L
    assert ask(address, "/", Host="slides.example")[0] == 403
    assert ask(address, "/api/slides/ki67/marks", point(), Origin="http://127.0.0.1:1")[0] == 403
    listening = f"0100007F:{urlsplit(address).port:04X} 00000000:0000 0A"
    assert listening in Path("/proc/net/tcp").read_text()


def test_it_serves_the_cohorts_pages_and_tables_and_no_other_file(address, results, study, tmp_path):
    assert ask(address, f"/slides/{quote(study.flawed)}/nuclei.csv")[1].startswith(b"nucleus_id,")
    secret = results.parent / "secret.csv"
    for path in (secret, results / "names.csv", results / "slides/ki67/names.csv"):
        path.write_text("Ann Lee")
    (results / "slides/ki67/regions.csv").symlink_to(secret)
    (results / "slides/other").symlink_to(study.root / "results/slides/ki67")
    paths = [
        "../secret.csv",
        "%2e%2e/secret.csv",
        "viewer/../cohort.py",
        "slides/../cohort.csv",
        "slides/%00/report.html",
    ]
    paths += ["names.csv", "registry.json", "slides/", "slides/ki67/names.csv", "slides/ki67/regions.csv"]
    paths += ["slides/other/nuclei.csv", "api/slides/other/about", "api/slides/..%2Fslides%2Fki67/about"]
    assert {path: ask(address, f"/{path}")[0] for path in paths} == dict.fromkeys(paths, 404)
    (results / "slides/ki67/regions.csv").unlink()


def test_every_link_of_the_pages_is_served_and_a_failed_slides_log_is_text(
    results, serving, command, tmp_path
):
    (bad := tmp_path / "bad #1.svs").write_text("no slide")
    command("run", bad, "--out", tmp_path / "failed", "--cores", "1", status=1)
    (tmp_path / "failed/logs/mine.log").write_text("Ann Lee")
    with serving(tmp_path / "failed") as address:
        assert "/logs/bad%20%231.log" in served_links(address, "/report.html")
        with urlopen(urljoin(address, f"/logs/bad%20%231.log?{urlsplit(address).query}")) as log:
            assert log.headers.get_content_type() == "text/plain" and b"bad #1.svs" in log.read()
        assert ask(address, "/logs/mine.log")[0] == 404
    with serving(results) as address:
        assert "/slides/ki67/report.html" in served_links(address, "/report.html")
        assert "/slides/ki67/nuclei.csv" in served_links(address, "/slides/ki67/report.html")


def served_links(address, page):
    links = {
        urljoin(page, link) for link in re.findall(r'<a [^>]*href="([^"#]+)', ask(address, page)[1].decode())
    }
    assert {link: ask(address, link)[0] for link in links} == dict.fromkeys(links, 200)
    return links


def test_a_label_within_the_scan_is_blanked_unless_it_is_asked_for(results, study):
    for whole_scan in (False, True):
        slide = Cohort(results, whole_scan).slide("corner")
        for level in (1, 3, 5):
            window = Window.of_tile(slide.grid, level, *(study.origin_px // (512 << level)).tolist())
            label = tuple(
                slice(start % 512, start % 512 + (1024 >> level)) for start in study.origin_px[::-1] >> level
            )
            assert (np.ptp(pixels(slide.image(window))[label][..., 1]) > 50) == whole_scan
            assert whole_scan or not pixels(slide.layers.tile(window, ["ink"]))[label][..., 3].any()


@pytest.mark.parametrize("level", [3, 4, 5])
def test_density_adds_up_to_the_nuclei(results, study, table, level):
    slide = Cohort(results).slide(study.flawed)
    window, nuclei = Window.of_tile(slide.grid, level, 0, 0), table(study.flawed)
    chosen = Selection(slide.nuclei, slide.columns, Choice(colour="area_um2", filter="area_um2", min=15))
    per_mm2, means = np.frombuffer(chosen.density(window), "<f4").reshape(2, -1)
    areas, counts = nuclei.area_um2[nuclei.area_um2 >= 15], per_mm2 * (4 * window.pixel_um / 1000) ** 2
    assert 0.85 * len(areas) < counts.sum() <= len(areas) + 0.1  # Some is smoothed over the tile's edge.
    assert np.nansum(means * counts) / counts.sum() == pytest.approx(areas.mean(), rel=0.03)


def test_bad_requests_get_a_reason(address):
    for path, status, words in (
        ("legend?colour=geometry", 400, b"no column 'geometry'"),
        ("legend?min=few", 422, b"min: "),
        ("nucleus?x=nan&y=1", 422, b"x: "),
        ("image/0/99/0", 400, b"no such tile"),
        ("outlines/9/0/0", 400, b"too wide"),
    ):
        answer = ask(address, f"/api/slides/ki67/{path}")
        assert answer[0] == status and words in answer[1]
    line = point()
    line["add"][0]["geometry"] = {"type": "Polygon", "coordinates": [[[1, 1], [5, 5], [9, 9], [1, 1]]]}
    for edit in (point(-5), point(kind="regions"), point(kind="../up"), line):
        assert ask(address, "/api/slides/ki67/marks", edit)[0] == 422


def test_edits_that_come_at_once_are_all_kept_and_an_edited_file_becomes_the_users(address, results):
    edits, folder = [point(x, kind="nuclei") for x in range(1, 21)], results / "marks/nuclei"
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda edit: ask(address, "/api/slides/ki67/marks", edit)[0], edits * 2)) == {200}
    assert sorted(mark.x_px for mark in read_marks(folder / "ki67.geojson").marks) == list(range(2, 42, 2))
    edited = (folder / "ki67.geojson").read_text().replace("fat", "mine")
    (folder / "ki67.geojson").write_text(edited)
    ask(address, "/api/slides/ki67/marks", edits[0])
    assert (folder / "ki67.geojson").read_text() == edited
    assert len(read_marks(folder / "ki67.viewer-1.geojson").marks) == 1


def test_marks_on_read_only_results_go_to_the_users_own_folder(results, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)  # Modes do not stop root.
        Cohort(results).slide("corner").marks.apply(Edit(**point()))
    found = Cohort(results).slide("corner").marks.described()["tissue"]
    assert len(found["marks"]) == 1 and Path(found["file"]).is_relative_to(tmp_path)


def test_the_browser_is_opened_at_the_slide_without_the_token_on_its_command_line(serving, results, tmp_path):
    (browser := tmp_path / "browser").write_text(
        f'#!/bin/sh\necho "$1" > {tmp_path}/part; mv {tmp_path}/part {tmp_path}/said'
    )
    browser.chmod(0o700)
    with serving(results, "--slide", "ki67", BROWSER=str(browser)) as address:
        deadline = time.monotonic() + 60
        while not (tmp_path / "said").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        page = Path(urlsplit((tmp_path / "said").read_text().strip()).path)
        assert address.endswith("#slide=ki67") and address in page.read_text()
        assert page.parent.stat().st_mode & 0o077 == 0
    assert not page.exists()


def test_a_taken_port_is_named(address, results, command):
    port = str(urlsplit(address).port)
    assert f"Cannot listen on port {port}" in command("view", results, "--port", port, status=2)


def test_the_first_releases_results_open_and_a_slide_that_is_gone_has_outlines_alone(
    open_viewer, serving, tmp_path
):
    with tarfile.open(Path(__file__).parents[1] / "workflow/study-format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    old = tmp_path / "results"
    with serving(old) as address:
        viewer = open_viewer(address, slide="kept", layers="nuclei,tissue")
        expect(viewer.page.locator("#notices")).to_contain_text("kept.svs cannot be opened")
        expect(viewer.page.locator("#slide option:disabled")).to_have_text("bad (failed)")
        for colour in ((60, 255, 120), (0, 170, 90)):
            assert (np.abs(viewer.screen()[:, :800] - colour).max(2) < 30).sum() > 500
        first = pd.read_csv(old / "slides/kept/nuclei.csv").iloc[3]
        viewer.click(first.x_px * 0.5, first.y_px * 0.5)
        expect(viewer.page.locator("#nucleus-title")).to_have_text("Nucleus 4")

    registry = old / ".nucleiflow/registry.json"
    registry.write_text(registry.read_text().replace("/srv/study", str(tmp_path)))
    shutil.rmtree(old / ".nucleiflow/work")
    assert np.ptp(pixels(Cohort(old).slide("kept").overview())) > 100
    with (tmp_path / "scans/kept.svs").open("r+b") as file:
        file.seek(5000)
        file.write(b"another slide")
    with pytest.raises(InputError, match="has changed since it was analysed"):
        Cohort(old).slide("kept").scan()
