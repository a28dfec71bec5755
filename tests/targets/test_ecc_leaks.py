# SPDX-License-Identifier: MIT
"""Nothing of the ECC key stays in RAM, and each check of that has a build that fails it."""

import re
import subprocess

import pytest

from keytrace.harness.build.initramfs import build_part
from keytrace.scanners.scan import scan
from keytrace.targets import find_target
from keytrace.targets.ecc.manifest import TARGET, EccTrial
from tests.guest import leaks_in_ram
from tests.targets.ecc import MISUSE, broken, import_scalar

pytestmark = pytest.mark.anyio


@pytest.fixture
def trial():
    return EccTrial(None)


async def test_netlink_import_leaves_nothing_even_when_refused(boot_guest, trial):
    guest = await boot_guest([*TARGET.parts, MISUSE])
    await guest.run("insmod /lib/ecc.ko")
    assert await import_scalar(guest, trial.scalar) == (0, "")
    assert await leaks_in_ram(guest, trial.secrets) == []
    await trial.work(guest)
    assert trial.output_is_correct(guest)

    with guest.keys.offering(trial.key):
        assert (await guest.run("misuse")).splitlines() == [
            "Invalid argument",
            "Operation not permitted",
            "using the key needs CAP_SYS_ADMIN",
        ]
    assert await leaks_in_ram(guest, trial.secrets) == []


async def test_import_that_left_its_message_would_be_found(boot_guest, trial):
    guest = await boot_guest(broken("unwiped-message"))
    await guest.run("insmod /lib/ecc.ko")
    assert await import_scalar(guest, trial.scalar) == (0, "")
    assert any(found.length >= 20 for found in await leaks_in_ram(guest, trial.secrets))


async def test_one_spilled_register_would_be_found(boot_guest, trial):
    guest = await boot_guest(broken("one-spill"))
    await trial.start(guest)
    assert await leaks_in_ram(guest, trial.secrets) == []
    await trial.work(guest)
    (found,) = await leaks_in_ram(guest, trial.secrets)
    assert found.form.startswith("Z1 of ladder step 163")


async def test_every_traced_intermediate_is_one_that_the_registers_hold(boot_guest, trial):
    guest = await boot_guest(broken("every-spill"))
    await trial.start(guest)
    await trial.work(guest)
    derived = trial.secrets[0].derived
    counts = scan((await guest.collect("test")).image, markers=derived).markers
    assert len(derived) > 900
    assert [name for name in derived if not any(counts[name].values())] == []


def test_intermediates_that_a_few_key_bits_decide_are_not_traced():
    scalar = 0x02_9A1C_77E0_4B53_D8F6_21AD_90C4_3E6B_F108_5D72_C9E3
    sharing_64_bits = scalar ^ 1 << scalar.bit_length() - 65
    ours, theirs = (
        EccTrial(each.to_bytes(21)).secrets[0].derived for each in (scalar, sharing_64_bits)
    )
    shared = {name for name, value in ours.items() if value in theirs.values()}
    assert ours and shared == set()
    assert EccTrial((2**64 - 1).to_bytes(21)).secrets[0].derived == {}


def ways_out_of_vector_registers(kernel, module):
    """The ladder's instructions that put something from a vector register anywhere else."""
    command = ["objdump", "--disassemble=k163_multiply", "--no-show-raw-insn", "--no-addresses"]
    listing = subprocess.check_output([*command, build_part(kernel, module) / "ecc.ko"], text=True)
    lines = re.findall(r"^\t(.*%[xy]mm.*?) *(?:#.*)?$", listing, re.MULTILINE)
    sets_flags = r"v?(ptest|testp|u?comis|pcmp[ei]str)"
    return [line for line in lines if re.match(sets_flags, line) or not re.search(r"mm\d+$", line)]


def test_only_the_result_leaves_the_vector_registers(kernel):
    shipped, spilling = (
        ways_out_of_vector_registers(kernel, parts[0])
        for parts in (TARGET.parts, broken("one-spill"))
    )
    assert [line.split(",")[1] for line in shipped] == [
        f"{offset}(%rdi)" for offset in ("", "0x10", "0x20", "0x30")
    ]
    assert len(spilling) == len(shipped) + 1


async def test_openssl_holds_the_only_copy_in_the_stock_target(boot_guest):
    target = find_target("openssl-ecc")
    trial = target.trial(None)
    guest = await boot_guest(target.parts)
    await trial.start(guest)
    await trial.work(guest)
    assert trial.output_is_correct(guest)
    assert {found.form for found in await leaks_in_ram(guest, trial.secrets)} == {"reversed"}
    await guest.run("openssl-ecdh drop")
    assert await leaks_in_ram(guest, trial.secrets) == []
