# SPDX-License-Identifier: MIT
"""A target from outside the repository, and a user's own change to one of ours."""

import json
import os
import shlex
import shutil
import subprocess
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import pytest

from keytrace.errors import KeytraceError
from keytrace.scenarios.run import building
from keytrace.scenarios.run.selection import select_cells
from keytrace.targets import DEFAULT_TARGETS, find_target

EXAMPLE = Path(__file__).parents[2] / "examples/own-target"
SPILL = """diff --git a/targets/support/cpukey/stage.S b/targets/support/cpukey/stage.S
--- a/targets/support/cpukey/stage.S
+++ b/targets/support/cpukey/stage.S
@@ -1,4 +1,6 @@
 /* bool cpukey_halves_equal(void) */
 SYM_FUNC_START(cpukey_halves_equal)
+\t.lcomm kept, 16
+\tvmovdqu %xmm0, kept(%rip)
 \txor\t\t%eax, %eax
 \tvpxor\t\t%xmm0, %xmm1, %xmm2
"""
STALE = SPILL.replace("+\t.lcomm", "-\t.lcomm").replace("-1,4 +1,6", "-1,5 +1,5")


def cells_in(folder):
    return json.loads((folder / "keytrace-results/results.json").read_text())["cells"]


def test_installed_keytrace_runs_a_target_by_path_and_by_entry_point(kernel, install, tmp_path):
    _, site = install("wheel")
    shutil.copytree(EXAMPLE, tmp_path / "my target")
    # The control: the same target without its wipe, as an installed package.
    package = shutil.copytree(EXAMPLE, tmp_path / "more/careless")
    for name, old, new in (
        ("checksum.c", "key[i] = 0;", "fputc(key[i], kept);"),
        ("checksum.c", "\tread_channel", '\tFILE *kept = fopen("/kept", "w");\n\tread_channel'),
        ("manifest.py", '"checksum",\n', '"careless",\n'),
    ):
        (package / name).write_text((package / name).read_text().replace(old, new))
    (metadata := tmp_path / "more/careless-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: careless\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[keytrace.targets]\ncareless = careless.manifest:TARGET\n"
    )
    done = subprocess.run(
        [site / "bin/keytrace", "run", "--target=my target", "--target=careless", "--state=s3"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": f"{site}:{tmp_path / 'more'}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stdout + done.stderr
    mine, careless = cells_in(tmp_path)
    assert (mine["target"], mine["verdict"], careless["verdict"]) == ("checksum", "clean", "leak")
    assert shlex.split(mine["command"])[3:5] == ["--target", "my target"]


def test_scenario_names_a_target_by_its_path_from_there(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "mine")
    (tmp_path / "all.toml").write_text('targets = ["./mine", "none"]\nstates = ["s3"]')
    assert list(map(str, select_cells([str(tmp_path / "all.toml")]))) == ["checksum/s3", "none/s3"]
    assert {cell.target.name for cell in select_cells()} == set(DEFAULT_TARGETS)


def test_kernel_options_of_one_target_reach_no_other(monkeypatch, tmp_path):
    monkeypatch.setattr(building, "build_kernel", lambda source, overrides: overrides)
    needy = replace(find_target(str(EXAMPLE)), kernel_config=tmp_path / "more.config")
    workshop = building.Workshop([needy, find_target("tresor")], building.Settings())
    assert workshop.kernel_for(needy) == [tmp_path / "more.config"]
    assert workshop.kernel_for(find_target("tresor")) == []


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (None, "nor a folder with a manifest.py"),
        ("TARGET = 1", "gives no Target"),
        ("\nTARGET = Trget()", r"(?s)could not be loaded.*line 2.*NameError"),
        ("TARGET = (", "SyntaxError"),
        ("from keytrace.targets.none.manifest import TARGET", "as one of ours"),
        ("from keytrace.targets.sdk import *\nTARGET = Target('../x', '', (), None)", "letters"),
    ],
)
def test_bad_manifest_is_named_with_its_fault(tmp_path, manifest, message):
    if manifest:
        (tmp_path / "manifest.py").write_text(manifest)
    with pytest.raises(KeytraceError, match=message):
        find_target(str(tmp_path))


def test_patch_that_spills_the_key_is_unexpected(kernel, run_keytrace, tmp_path):
    (tmp_path / "my change.diff").write_text(SPILL)
    done = run_keytrace("run", "--target=tresor", "--state=normal", "--patch", "my change.diff")
    assert done.returncode == 1, done.stdout + done.stderr
    (cell,) = cells_in(tmp_path)
    assert (cell["target"], cell["verdict"]) == ("tresor+my change", "leak")
    assert cell["command"].endswith("--target tresor --state normal '--patch=my change.diff'")


@pytest.mark.parametrize(
    ("target", "patch", "message"),
    [
        ("tresor", "", "changes nothing"),
        (
            "tresor",
            STALE,
            "could not apply",
        ),
        ("tresor", SPILL.replace("stage.S", "absent.S"), "could not apply"),
        ("aesni", SPILL, "has no module or firmware"),
        (None, SPILL, "Name it with --target"),
    ],
    ids=["empty", "stale", "no such file", "stock", "no target"],
)
def test_patch_that_cannot_be_tested_is_refused(
    kernel, run_keytrace, tmp_path, target, patch, message
):
    (tmp_path / "patch").write_text(patch)
    done = run_keytrace("run", "--patch", "patch", *(["--target", target] if target else []))
    assert done.returncode == 2 and message in done.stderr


def test_version_is_that_of_the_package(run_keytrace):
    assert run_keytrace("--version").stdout == f"keytrace {version('keytrace')}\n"


@pytest.mark.parametrize("name", ["x" * 300, "./" + "x" * 300], ids=["name", "path"])
def test_target_too_long_for_a_file_is_refused_like_any_other(name):
    with pytest.raises(KeytraceError, match=r"unknown target|not a manifest"):
        find_target(name)
