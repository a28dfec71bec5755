# SPDX-License-Identifier: MIT
"""The scenarios that run real cryptsetup, on our kernel and on Debian's."""

import re
import subprocess

import pytest

from keytrace.harness.build.cache import cached
from keytrace.scenarios.spec.files import find_scenario
from tests.sweeps import sweep

METAPACKAGES = {"6.1": "linux-image-cloud-amd64", "6.12": "linux-image-6.12-cloud-amd64"}


def debian_kernel(series, flavour="cloud-amd64"):
    metapackage = METAPACKAGES[series].replace("cloud-amd64", flavour)
    depends = subprocess.check_output(["apt-cache", "depends", metapackage], text=True)
    package = re.search(r"Depends: (linux-image-\S+)", depends)[1]

    def download(output, scratch):
        subprocess.run(["apt-get", "-qq", "download", package], cwd=output, check=True)

    (path,) = cached("debian-kernel", [package], download).glob("*.deb")
    return path


@pytest.mark.guest
@pytest.mark.parametrize("series", sweep(METAPACKAGES, in_ci=["6.12"]))
def test_luks_suspend_wipes_the_key_on_debians_kernels(run_keytrace, results, verdicts, series):
    done = run_keytrace("run", "luks-suspend", "--kernel", debian_kernel(series), "--bisect")
    assert done.returncode == 0, done.stdout + done.stderr
    assert verdicts() == {"open": "leak", "suspended": "clean"}
    assert re.fullmatch(rf"{series}\..*-cloud-amd64", results()["environment"]["kernel"])


@pytest.mark.exhaustive
def test_luks_suspend_wipes_the_key_on_our_kernel(kernel, run_keytrace, verdicts):
    done = run_keytrace("run", "luks-suspend")
    assert done.returncode == 0, done.stdout + done.stderr
    assert verdicts() == {"open": "leak", "suspended": "clean"}


def test_suspend_that_keeps_the_key_is_a_bad_commit(kernel, run_keytrace, tmp_path, results):
    """Our own kernel stands in for a build tree."""
    (tmp_path / "linux/arch/x86/boot").mkdir(parents=True)
    (tmp_path / "linux/arch/x86/boot/bzImage").symlink_to(kernel.image)
    (tmp_path / "linux/vmlinux").symlink_to(kernel.vmlinux)
    scenario = find_scenario("luks-suspend").read_text()
    scenario = scenario.replace('"cryptsetup"', '"cryptsetup", "dmsetup"')
    scenario = scenario.replace("cryptsetup luksSuspend", "dmsetup suspend")
    (tmp_path / "lazy.toml").write_text(scenario)
    done = run_keytrace("run", "lazy.toml", "--kernel", "linux", "--bisect")
    assert done.returncode == 1, done.stdout + done.stderr
    _, suspended = results()["cells"][0]["checkpoints"]
    owners = [found["owner"] for found in suspended["findings"] if found["secret"] == "volume"]
    assert suspended["verdict"] == "leak" and any("kmalloc" in owner for owner in owners)


@pytest.mark.parametrize(
    "arguments",
    [
        ["luks-suspend", "--kernel", "."],
        ["luks-suspend", "--no-such-option"],
        ["luks-suspend", "--timeout", "0.1"],
    ],
)
def test_bisect_skips_a_commit_without_a_verdict(kernel, run_keytrace, arguments):
    assert run_keytrace("run", *arguments, "--bisect").returncode == 125


@pytest.mark.parametrize(
    ("swap", "on_disk", "series"),
    [
        ("plain", "leak", None),
        ("encrypted", "clean", None),
        pytest.param("plain", "leak", "6.12", marks=pytest.mark.exhaustive),
        pytest.param("encrypted", "clean", "6.1", marks=pytest.mark.exhaustive),
    ],
)
def test_hibernation_puts_the_key_on_plain_swap_only(
    kernel, run_keytrace, verdicts, swap, on_disk, series
):
    options = ("--kernel", debian_kernel(series)) if series else ()
    done = run_keytrace("run", f"hibernate-{swap}", *options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (verdicts()["image"], verdicts()["resumed"]) == (on_disk, "leak")
