# SPDX-License-Identifier: MIT
"""keytrace as others install it, run from outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def call(*command, cwd, site=""):
    environment = os.environ | {"PYTHONPATH": str(site)}
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_package_has_every_file_and_is_the_one_imported(install, tmp_path, route):
    source, site = install(route)
    present = call("git", "ls-files", "-z", cwd=source).split("\0")
    shipped = {path.relative_to(site) for path in site.rglob("*")}
    packages = ("scanners/", "targets/", "harness/", "scenarios/", "reports/")
    sources = [name for name in present if not name.startswith("reports/reference/")]
    assert {Path("keytrace", name) for name in sources if name.startswith(packages)} <= shipped

    script = "import keytrace.cli; print(keytrace.cli.__file__)"
    assert call(sys.executable, "-c", script, cwd=tmp_path, site=site).startswith(str(site))


# Each install compiles the scanners anew, and the examples' tests have the wheel's at hand.
@pytest.mark.parametrize(
    ("route", "target"),
    [("wheel", "tresor"), pytest.param("git", "loop-amnesia", marks=pytest.mark.exhaustive)],
)
def test_installed_package_runs_a_cell(kernel, install, tmp_path, route, target):
    _, site = install(route)
    command = (site / "bin/keytrace", "run", "--target", target, "--state", "s3")
    assert "1 of 1 cells as expected" in call(*command, cwd=tmp_path, site=site)
