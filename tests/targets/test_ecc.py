# SPDX-License-Identifier: MIT
"""The ecc module: what it computes, what it refuses, and how it survives hotplug and sleep."""

from secrets import randbelow

import pytest

from keytrace.errors import KeytraceError
from keytrace.harness.machine.sleep import enable_swap, hibernated, suspended
from keytrace.targets.ecc import k163
from keytrace.targets.ecc.k163 import GENERATOR_X, GENERATOR_Y, ORDER
from keytrace.targets.ecc.manifest import TARGET, EccTrial
from tests.guest import debug_registers, job_status, keyed_cpus, start_job
from tests.sweeps import sweep
from tests.targets.ecc import MISUSE, import_scalar, nist_pairs, public_point, x_of

pytestmark = pytest.mark.anyio

GENERATOR = k163.GENERATOR.hex()
EXTREME_SCALARS = (1, 2, 3, 2**64, 2**162 - 1, 2**162, ORDER - 2, ORDER - 1)
NO_KEY = bytes(32)
CPU1 = "/sys/devices/system/cpu/cpu1/online"
# A waiting request is what holds a reference to the module.
UNTIL_WAITING = "until [ $(cat /sys/module/ecc/refcnt) = {} ]; do usleep 9000; done"


def point(x, y):
    return f"04{x:042x}{y:042x}"


@pytest.fixture
def trial():
    return EccTrial(None)


@pytest.fixture
async def guest(boot_guest):
    guest = await boot_guest([*TARGET.parts, MISUSE])
    await guest.run("insmod /lib/ecc.ko")
    return guest


async def product(guest, scalar, peer):
    assert await import_scalar(guest, scalar) == (0, "")
    return (await guest.run(f"ecdh multiply {peer} && cpukey forget")).strip()


def test_host_arithmetic_agrees_with_nist_and_openssl():
    extremes = [(scalar, public_point(scalar)) for scalar in EXTREME_SCALARS]
    for scalar, public in nist_pairs() + extremes:
        assert k163.multiply(scalar).shared_secret.hex() == x_of(public)


@pytest.mark.parametrize("key", [bytes(21), ORDER.to_bytes(21), b"\xff" * 32])
def test_users_key_out_of_range_is_refused_on_the_host(key):
    with pytest.raises(KeytraceError, match="below the group's order"):
        EccTrial(key)


async def test_products_agree_with_nist_and_openssl(guest):
    for scalar, public in nist_pairs():
        assert await product(guest, scalar, GENERATOR) == public

    for scalar in (*EXTREME_SCALARS, *(1 + randbelow(ORDER - 1) for _ in range(8))):
        peer = 1 + randbelow(ORDER - 1)
        expected = public_point(scalar * peer % ORDER)
        assert await product(guest, scalar, public_point(peer)) == expected, (scalar, peer)


async def test_bad_scalars_and_points_are_refused(guest, trial):
    assert "no key has been entered" in (await guest.attempt(f"ecdh derive {GENERATOR}"))[1]
    for scalar in (0, ORDER, ORDER + 1, ORDER + 2**100 - 2**8, 2**163 + 1, 2**167 + 1):
        assert "below the group's order" in (await import_scalar(guest, scalar))[1]
        with guest.keys.offering(scalar.to_bytes(21)):
            assert "out of range" in (await guest.attempt("cpukey -b 168 channel"))[1]
        assert await debug_registers(guest) == [NO_KEY] * 2
    for size in (0, 20, 22, 99):
        _, output = await guest.attempt(f"head -c {size} /bin/ecdh | ecdh import stdin")
        assert "must have 21 bytes" in output
    with guest.keys.offering(trial.key[1:]):
        assert "does not take" in (await guest.attempt("cpukey -b 160 channel"))[1]

    await guest.run("(head -c 20 /dev/zero; printf '\\1') | ecdh import stdin")
    # (0, 1) has order 2. Adding it to (x, y) gives a point of order 2n, whose x is 1 / x.
    outside = point(
        0x063F514F39F4587684F96C8DD6558E69339A1EFED9, 0x06E880DA4F20E0AC54EF4A4C71F176345D744BEBED
    )
    for peer, reason in {
        "00": "at infinity",
        point(0, 0): "not on sect163k1",
        point(GENERATOR_X, GENERATOR_Y ^ 1): "not on sect163k1",
        point(GENERATOR_X, GENERATOR_Y ^ 2**162): "not on sect163k1",
        point(0, 1): "order 2",
        outside: "outside the prime-order subgroup",
        point(GENERATOR_X ^ 2**163 ^ 0xC9, GENERATOR_Y): "more than 163 bits",
        point(GENERATOR_X, GENERATOR_Y ^ 2**163 ^ 0xC9): "more than 163 bits",
        f"03{GENERATOR_X:042x}": "uncompressed",
        GENERATOR + "00": "uncompressed",
        "''": "uncompressed",
        "0x": "hex",
    }.items():
        status, output = await guest.attempt(f"ecdh derive {peer}")
        assert status and reason in output, peer
    assert await guest.run(f"ecdh multiply {GENERATOR}") == GENERATOR + "\n"


async def test_late_cpu_has_no_key_and_its_work_goes_elsewhere(guest, trial):
    await trial.enter_again(guest)
    await guest.run(f"echo 0 > {CPU1}; echo 1 > {CPU1}")
    assert await keyed_cpus(guest) == "0"
    secrets = await guest.run(f"taskset 2 ecdh repeat {GENERATOR} | head -n 50")
    assert secrets.split() == [x_of(public_point(trial.scalar))] * 50
    assert await debug_registers(guest) == [trial.key.ljust(32, b"\0"), NO_KEY]

    await guest.run(f"{UNTIL_WAITING.format(0)}; rmmod ecc")
    assert await debug_registers(guest) == [NO_KEY] * 2
    assert "not loaded" in (await guest.attempt(f"ecdh derive {GENERATOR}"))[1]


@pytest.mark.parametrize("sleep", sweep([suspended, hibernated], in_ci=[suspended]))
async def test_request_waits_through_sleep_for_the_right_key(guest, trial, sleep):
    await trial.enter_again(guest)
    await enable_swap(guest)
    # A QEMU that has been through S3 cannot sleep again, so the first sleep is always S4.
    async with hibernated(guest):
        pass

    # A request ends with its process, and a socket has one at a time.
    killed = f"ecdh derive {GENERATOR} & {UNTIL_WAITING.format(1)}; kill $!; wait $!"
    assert (await guest.attempt(killed))[0] == 128 + 15
    assert "still waiting" in await guest.run(f"misuse {GENERATOR}")
    assert await guest.run("cat /sys/module/ecc/refcnt") == "0\n"

    await start_job(guest, f"ecdh multiply {GENERATOR}")
    await guest.run(UNTIL_WAITING.format(1))
    async with sleep(guest):
        pass
    assert "wrong key" in (await import_scalar(guest, trial.scalar ^ 1))[1]
    assert "in use" in (await guest.attempt("cpukey forget"))[1]
    assert (await guest.attempt("rmmod ecc"))[0] != 0
    assert await debug_registers(guest) == [NO_KEY] * 2
    assert await guest.run("cat /tmp/output") == ""

    assert await import_scalar(guest, trial.scalar) == (0, "")
    assert await job_status(guest) == 0
    assert await guest.run("cat /tmp/output") == public_point(trial.scalar) + "\n"
