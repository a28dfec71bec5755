# SPDX-License-Identifier: MIT
"""Entering a key as a person would, at the console."""

import hashlib
import os

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from keytrace.harness.machine.sleep import suspended
from keytrace.model.secret import Secret
from keytrace.targets.tresor.manifest import TARGET, TresorTrial
from tests.guest import at_console, debug_registers, keyed_cpus, leaks_in_ram

pytestmark = pytest.mark.anyio


@pytest.fixture
async def guest(boot_guest):
    guest = await boot_guest(TARGET.parts, [2**20])
    await guest.run("insmod /lib/tresor.ko")
    return guest


async def enrol(guest, passphrase, options="-i 1003"):
    status, shown = await at_console(guest, f"cpukey {options} enrol /r", passphrase, passphrase)
    assert status == 0, shown
    assert passphrase.decode() not in shown
    *_, iterations, bits, salt, _ = (await guest.run("cat /r")).split()
    salt = bytes.fromhex(salt)
    return hashlib.pbkdf2_hmac("sha256", passphrase, salt, int(iterations), int(bits) // 8)


def random_passphrase(length):
    return os.urandom(length).hex()[:length].encode()


@pytest.mark.parametrize("length", [40, 100])
async def test_passphrase_gives_the_pbkdf2_key_and_leaves_nothing(guest, length):
    passphrase = random_passphrase(length)
    key = await enrol(guest, passphrase)
    assert await debug_registers(guest) == [key, key]

    hmac_key = hashlib.sha256(passphrase).digest() if length > 64 else passphrase
    pads = {f"pad-{mask}": bytes(byte ^ mask for byte in hmac_key) for mask in (0, 0x36, 0x5C)}
    secrets = [Secret("key", key, "aes"), Secret("passphrase", passphrase, "passphrase", pads)]
    assert await leaks_in_ram(guest, secrets) == []

    trial = TresorTrial(key)
    await trial.open_volume(guest)
    await trial.work(guest)
    async with suspended(guest):
        pass
    status, shown = await at_console(guest, "cpukey unlock /r", passphrase + b"x")
    assert "wrong key" in shown
    assert (status, await keyed_cpus(guest)) == (1, "")
    assert (await at_console(guest, "cpukey unlock /r", passphrase))[0] == 0
    assert await leaks_in_ram(guest, secrets) == []
    await trial.work(guest)
    assert trial.output_is_correct(guest)

    # The control: typed to a careless reader, the same passphrase is found.
    await at_console(guest, "sh -c 'echo -n Passphrase:\\  >&2; head -n 1 > /typed'", passphrase)
    assert {found.secret for found in await leaks_in_ram(guest, secrets)} == {"passphrase"}


async def test_mistakes_enter_no_key_and_spoil_no_record(guest):
    assert (await at_console(guest, "cpukey enrol /r", b"one", b"another"))[0] == 1
    assert (await at_console(guest, "cpukey enrol /r", b""))[0] == 1
    assert (await at_console(guest, "cpukey -i 5 enrol /r", b"weak", b"weak"))[0] == 1
    assert "terminal" in (await guest.attempt("echo piped | cpukey enrol /r"))[1]
    assert (await guest.attempt("test -e /r"))[0] == 1
    assert await keyed_cpus(guest) == ""

    key = await enrol(guest, "pässword".encode(), "-i 1000 -b 128")
    record = await guest.run("cpukey forget; cat /r")
    assert "exists" in (await guest.attempt("cpukey enrol /r"))[1]
    assert await guest.run("cat /r") == record
    # The module has forgotten the key, as after a reboot, so only the record can refuse.
    assert (await at_console(guest, "cpukey unlock /r", b"password"))[0] == 1
    assert await keyed_cpus(guest) == ""

    await guest.run("cpukey forget; head -c 60 /r > /cut")
    assert "not a version 1 key record" in (await guest.attempt("cpukey unlock /cut"))[1]
    assert (await at_console(guest, "cpukey unlock /r", "pässword".encode()))[0] == 0
    assert await debug_registers(guest) == [key + bytes(16)] * 2


async def test_version_1_record_opens_as_documented(guest):
    salt = bytes(range(16))
    key = hashlib.pbkdf2_hmac("sha256", b"stored long ago", salt, 1000)
    check = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(b"cpukey check v1\x20")
    await guest.run(f"echo cpukey-record 1 pbkdf2-sha256 1000 256 {salt.hex()} {check.hex()} > /r")
    assert (await at_console(guest, "cpukey unlock /r", b"stored long ago"))[0] == 0
    assert await debug_registers(guest) == [key, key]
