# SPDX-License-Identifier: MIT
"""Each planted key gets the owner that it was planted in, and no failure costs a finding."""

import gzip
import json
import re
import shutil
import struct
import subprocess
import sys

import pytest
from elftools.elf.elffile import ELFFile

from keytrace.model.finding import KeyMatch
from keytrace.scanners.owners import name_owners
from keytrace.scanners.scan import scan

# From Documentation/arch/x86/x86_64/mm.rst.
DIRECT_MAP, KERNEL_MAP = 0xFFFF888000000000, 0xFFFFFFFF80000000


def expected_owners(told):
    """From the sources of places.c and holder.c, and from what the guest printed."""
    holder = f"{told['pid']} (holder)"
    return {
        "stack": f"process {holder}, [stack] at {told['stack']:#x}",
        "heap": f"process {holder}, [heap] at {told['heap']:#x}",
        "data": f"process {holder}, /bin/holder at {told['data']:#x}",
        "anonymous": f"process {holder}, anonymous memory at {told['anonymous']:#x}",
        "guarded": f"process {holder}, anonymous memory at {told['guarded']:#x}",
        "file": "cached file /tmp/notes at offset 0x1030",
        "named-file": "cached file <withheld> at offset 0x1030",
        "memfd": "cached file memfd:vault (deleted) at offset 0x1030",
        "pipe": f"pipe buffer of process {holder}",
        "registers": f"saved FPU state of task {holder}, xmm8",
        "kernel-variable": "kernel symbol __log_buf+0x1f000",
        "per-cpu": "kernel symbol exception_stacks+0x100 of CPU 1",
        "module-variable": "module places, symbol module_variable+0x20",
        "slab": "slab cache places+0x40",
        "freed-slab": "slab cache places+0x80, freed",
        "vmalloc": "vmalloc area+0x2010, allocated by module places, symbol plant_in_vmalloc_area",
        "kernel-stack": f"kernel stack of task {told['thread']} (keeper)",
        "large-allocation": "kernel page",
        "buddy": "free page",
        "per-cpu-free": "free page",
    }


def owners_by_secret(findings):
    """How far into the caller its call lies is the compiler's business."""
    owners = {}
    for finding in findings:
        owner = finding.owner and re.sub(r"(allocated by .*)\+0x\w+$", r"\1", finding.owner)
        owners.setdefault(finding.secret, []).append(owner)
    return owners


@pytest.fixture(scope="module")
def unnamed(dump):
    return scan(dump.qmp, dump.secrets).findings


@pytest.fixture
def findings(unnamed):
    return [finding.model_copy() for finding in unnamed if finding.secret]


@pytest.fixture(scope="module")
def ram_offset(dump):
    with dump.qmp.open("rb") as file:
        return next(ELFFile(file).iter_segments("PT_LOAD"))["p_offset"]


def test_every_kind_of_place_is_named_in_a_qmp_dump(dump, kernel, findings):
    assert name_owners(findings, dump.qmp, kernel.vmlinux, dump.secrets) is None
    assert owners_by_secret(findings) == {
        name: [owner] for name, owner in expected_owners(dump.told).items()
    }


def test_lime_image_gives_the_same_owners(dump, kernel):
    result = scan(dump.lime, dump.secrets, symbols=kernel.vmlinux)
    assert result.images[0].format == "lime"
    found = owners_by_secret(result.findings)
    for name, owner in expected_owners(dump.told).items():
        # The capture itself may have used freed memory again.
        if "free" not in owner:
            assert owner in found[name]


def test_compressed_image_is_read_again_for_owners(dump, kernel, findings, tmp_path):
    with dump.qmp.open("rb") as plain, gzip.open(tmp_path / "ram.gz", "wb", 1) as packed:
        shutil.copyfileobj(plain, packed)
    assert name_owners(findings, tmp_path / "ram.gz", kernel.vmlinux) is None
    assert owners_by_secret(findings)["slab"] == ["slab cache places+0x40"]


def test_command_prints_owners_only_with_symbols(dump, kernel, run_keytrace):
    arguments = ("scan", dump.qmp, "--key-file", dump.key_file("heap"))
    named = run_keytrace(*arguments, "--symbols", kernel.vmlinux)
    bare = run_keytrace(*arguments, "--json")
    assert (named.returncode, bare.returncode) == (1, 1)
    assert f"    owner: {expected_owners(dump.told)['heap']}\n" in named.stdout
    assert {finding["owner"] for finding in json.loads(bare.stdout)["findings"]} == {None}


def test_imported_image_gets_owners(dump, kernel, run_keytrace, tmp_path):
    done = run_keytrace(
        *("import", dump.lime, "--target", "aesni", "--state", "normal", "--out", "."),
        *("--key-file", dump.key_file("slab"), "--symbols", kernel.vmlinux),
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "slab cache places+0x40" in done.stdout
    assert "slab cache places+0x40" in (tmp_path / "results.json").read_text()


def test_symbols_of_another_build_name_nothing(dump, kernel, findings, tmp_path):
    vmlinux = bytearray(kernel.vmlinux.read_bytes())
    with kernel.vmlinux.open("rb") as file:
        notes = ELFFile(file).get_section_by_name(".notes").iter_notes()
        build_id = next(note for note in notes if note["n_type"] == "NT_GNU_BUILD_ID")
    vmlinux[build_id["n_offset"] + 16] ^= 1
    (tmp_path / "vmlinux").write_bytes(vmlinux)
    problem = name_owners(findings, dump.qmp, tmp_path / "vmlinux")
    assert f"is not the build of Linux {kernel.release}" in problem
    assert {finding.owner for finding in findings} == {None}


def test_image_without_a_kernel_keeps_its_verdict(dump, kernel, run_keytrace, tmp_path):
    (tmp_path / "image").write_bytes(bytes(4096) + dump.secrets[0].value)
    key = dump.key_file(dump.secrets[0].name)
    done = run_keytrace("scan", "image", "--key-file", key, "--symbols", kernel.vmlinux)
    assert done.returncode == 1
    assert "owners missing: no x86-64 Linux kernel was found" in done.stdout


def test_pipe_is_not_opened_again(kernel, tmp_path):
    subprocess.run(["mkfifo", tmp_path / "pipe"], check=True)
    finding = KeyMatch(address=0)
    assert "a second time" in name_owners([finding], tmp_path / "pipe", kernel.vmlinux)


@pytest.mark.parametrize(
    ("symbols", "cause"),
    [("absent", "cannot open"), ("bzImage", "not an ELF file"), (sys.executable, "not a Linux")],
)
def test_unusable_symbols_stop_the_scan_before_it_starts(kernel, run_keytrace, symbols, cause):
    done = run_keytrace("scan", kernel.image, "--symbols", kernel.folder / symbols)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_cut_image_gives_no_wrong_owner(dump, kernel, findings, tmp_path):
    """The page structures are at the top of RAM, and zeros there would read as free pages."""
    (tmp_path / "cut").write_bytes(dump.qmp.read_bytes()[: 100 * 2**20])
    assert name_owners(findings, tmp_path / "cut", kernel.vmlinux, dump.secrets)
    expected = expected_owners(dump.told)
    named = {name: owner for name, (owner,) in owners_by_secret(findings).items() if owner}
    # Where its page table is lost, a kernel stack is still the vmalloc area that it lies in.
    assert named.pop("kernel-stack", "vmalloc area").startswith(("vmalloc area", "kernel stack"))
    assert named == {name: expected[name] for name in named}


def test_list_that_never_ends_costs_only_its_own_owners(
    dump, kernel, findings, ram_offset, tmp_path
):
    def ask_gdb(expression):
        command = ["gdb", "-batch", "-nx", "-ex", f"print/x {expression}", kernel.vmlinux]
        return int(subprocess.check_output(command, text=True).split()[-1], 16)

    image = bytearray(dump.qmp.read_bytes())
    (nodes,) = struct.unpack_from("<Q", image, ram_offset + ask_gdb("&vmap_nodes") - KERNEL_MAP)
    head = nodes + ask_gdb("&((struct vmap_node *) 0)->busy.head")
    # The first vmalloc area is now the second half of their list's head, and leads to itself.
    struct.pack_into("<QQ", image, ram_offset + head - DIRECT_MAP, head + 8, head + 8)
    (tmp_path / "circle").write_bytes(image)

    assert "do not account for" in name_owners(findings, tmp_path / "circle", kernel.vmlinux)
    found = owners_by_secret(findings)
    assert found["module-variable"] == found["large-allocation"] == [None]
    assert found["buddy"] == ["free page"]


def test_help_imports_neither_drgn_nor_volatility():
    script = "import sys, keytrace.cli; print({'drgn', 'volatility3'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
