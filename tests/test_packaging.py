"""What users install: the lock's wheels for each system, read with no network, and our own wheel."""

import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from packaging import tags
from packaging.markers import Marker
from packaging.utils import parse_wheel_filename

ROOT = Path(__file__).parents[1]
PYTHONS = ["3.11", "3.12", "3.13"]  # As in the Makefile.
PURE_PYTHON_SOURCES = {"connection-pool"}  # It has no wheel, and nothing to compile.


def glibc_platforms(minor, machine):
    versions = [*(f"_2_{older}" for older in range(5, minor + 1)), "2014", "1"]
    return [f"manylinux{version}_{machine}" for version in versions]


# The least of each kind. A later system takes the same wheels.
SYSTEMS = {
    "macOS 13, Intel": ("darwin", "x86_64", list(tags.mac_platforms((13, 0), "x86_64"))),
    "macOS 13, Apple silicon": ("darwin", "arm64", list(tags.mac_platforms((13, 0), "arm64"))),
    "Linux, glibc 2.28, x86-64": ("linux", "x86_64", glibc_platforms(28, "x86_64")),
    "Linux, glibc 2.28, ARM": ("linux", "aarch64", glibc_platforms(28, "aarch64")),
}


@pytest.fixture(scope="module")
def locked():
    return tomllib.loads((ROOT / "uv.lock").read_text())["package"]


def installed(locked, environment):
    """The packages that `make dev` takes from the lock, and so those of `make demo` too."""
    project = next(package for package in locked if package["name"] == "nucleiflow")
    wanted, found = [{"name": "nucleiflow"}, *project["dev-dependencies"]["dev"]], {}
    while wanted:
        need = wanted.pop()
        if "marker" in need and not Marker(need["marker"]).evaluate(environment):
            continue
        (package,) = (
            one
            for one in locked
            if one["name"] == need["name"] and need.get("version") in (None, one.get("version"))
        )
        extras = package.get("optional-dependencies", {})
        for extra in ("", *need.get("extra", ())):
            if (package["name"], extra) not in found:
                found[package["name"], extra] = package
                wanted += extras[extra] if extra else package.get("dependencies", [])
    return [package for package in found.values() if package is not project]


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("system", SYSTEMS)
def test_the_lock_needs_no_compiler(locked, system, python):
    name, machine, platforms = SYSTEMS[system]
    environment = {"sys_platform": name, "platform_machine": machine, "python_full_version": f"{python}.9"}
    version, abi = tuple(map(int, python.split("."))), f"cp{python.replace('.', '')}"
    usable = {*tags.cpython_tags(version, [abi], platforms), *tags.compatible_tags(version, abi, platforms)}

    def has_wheel(package):
        files = (wheel["url"].rpartition("/")[2] for wheel in package.get("wheels", ()))
        return any(usable & parse_wheel_filename(file)[3] for file in files)

    packages = installed(locked, environment)
    assert {"llvmlite", "onnxruntime", "pytest"} <= {package["name"] for package in packages}
    assert {package["name"] for package in packages if not has_wheel(package)} == PURE_PYTHON_SOURCES


def test_the_lock_names_only_the_public_index(locked):
    files = [
        file for package in locked for file in [package.get("sdist"), *package.get("wheels", ())] if file
    ]
    assert {urlsplit(file["url"]).netloc for file in files} == {"files.pythonhosted.org"}
    assert {package["source"].get("registry") for package in locked} == {"https://pypi.org/simple", None}


def test_the_wheel_holds_every_file_of_the_package_and_the_workflow(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}

    def files(base, *folders):
        paths = (path for folder in folders for path in (base / folder).rglob("*"))
        return [path.relative_to(base) for path in paths if path.is_file() and path.suffix != ".pyc"]

    workflow = ["Snakefile", *files(ROOT, "config", "envs", "profiles", "rules", "scripts")]
    package = map(str, files(ROOT / "lib", "nucleiflow"))
    assert held == {*package, *(f"nucleiflow/snakemake_files/{path}" for path in workflow)}
    assert {"nucleiflow/viewer/static/index.html", "nucleiflow/segmentation/members/network.onnx"} <= held
