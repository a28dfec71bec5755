# SPDX-License-Identifier: MIT
"""keytrace works with the oldest release of each library that it says it accepts."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.scanners.planting import key_of, noise, plant, schedule

CHECKOUT = Path(__file__).parents[2]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
FOR_USERS = [Requirement(each) for each in [*PROJECT["dependencies"], *EXTRAS["volatility"]]]
FOR_DEVELOPERS = [Requirement(each) for each in EXTRAS["dev"] if not each.startswith("keytrace[")]
KEY = key_of(32)


def floor_of(requirement):
    return next((each.version for each in requirement.specifier if each.operator == ">="), None)


def test_every_requirement_has_a_floor():
    assert [each.name for each in FOR_USERS + FOR_DEVELOPERS if not floor_of(each)] == []


def test_every_requirement_is_pinned_to_a_release_that_it_accepts():
    lines = (CHECKOUT / "constraints.txt").read_text().lower().replace("_", "-").split()
    pins = dict(line.split("==") for line in lines)
    for each in FOR_USERS + FOR_DEVELOPERS:
        assert pins[each.name.lower()] in each.specifier, each


@pytest.fixture(scope="module")
def oldest(tmp_path_factory):
    """Runs Python on the checkout, in a new environment that has only the floors."""
    folder = tmp_path_factory.mktemp("floors")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    python = folder / "bin/python"
    wanted = [each for each in FOR_USERS if not each.marker or each.marker.evaluate()]
    pins = [f"{each.name}=={floor_of(each)}" for each in wanted]
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "-q", "--no-compile", *pins], check=True)
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT), "NUMBA_CACHE_DIR": str(folder)}

    def run(*words, program="from keytrace.cli import main; main()", status=0):
        command = [python, "-c", program, *words]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr and "Warning" not in done.stderr, done.stderr
        return done.stdout

    return run


@pytest.mark.exhaustive
def test_floors_show_help(oldest):
    assert "recover" in oldest("--help")
    assert "--accel" in oldest("run", "--help")


@pytest.mark.exhaustive
def test_floors_trace_a_key_from_yaml_through_a_compressed_image(oldest, tmp_path):
    key_file, image = tmp_path / "disk.yaml", tmp_path / "ram"
    key_file.write_text(f"volume:\n  key: {KEY.hex()}\n")
    image.write_bytes(noise(1 << 16))
    assert "clean: " in oldest("scan", image, "--key-file", key_file)

    image.write_bytes(plant(noise(1 << 16), (5000, schedule(KEY, "decrypt"))))
    subprocess.run(["zstd", "-q", image], check=True)
    subprocess.run(["gzip", f"{image}.zst"], check=True)
    packed = f"{image}.zst.gz"
    result = json.loads(oldest("scan", packed, "--key-file", key_file, "--json", status=1))
    found = {(each["kind"], each["address"], each["secret"]) for each in result["findings"]}
    assert ("aes-schedule", 5000, "disk") in found
    assert KEY.hex() in oldest("recover", packed, status=1)


@pytest.mark.exhaustive
def test_floors_read_a_block_as_hibernation_compresses_it(oldest):
    program = (
        r"from keytrace.scanners.images.codecs import lz4; print(lz4(b'\x50hello', 9).decode())"
    )
    assert oldest(program=program) == "hello\n"


@pytest.mark.exhaustive
@pytest.mark.parametrize("format", ["terminal", "html"])
def test_floors_make_a_report(oldest, format):
    report = oldest("report", CHECKOUT / "reports/reference/matrix", "--format", format)
    assert "cells as expected" in report
