# SPDX-License-Identifier: MIT
"""Stock OpenSSL in the guest, using the key in the registers through the provider."""

from base64 import b64encode

import pytest

from keytrace.targets.ecc.manifest import TARGET, EccTrial
from keytrace.targets.ecc.programs import PROVIDER_FOLDER
from keytrace.targets.sdk import HostProgram
from tests.guest import leaks_in_ram
from tests.targets.ecc import PUBLIC_KEY, openssl, private_der, public_point

pytestmark = pytest.mark.anyio

PROVIDERS = f"-provider-path {PROVIDER_FOLDER} -provider default -provider cpukey"
DERIVE = f"openssl pkeyutl {PROVIDERS} -derive -inkey cpukey: -peerkey /tmp/peer -out /tmp/secret"


@pytest.fixture
async def guest(boot_guest):
    return await boot_guest([*TARGET.parts, HostProgram("openssl")])


def new_public_key(curve="sect163k1", form="uncompressed"):
    private = openssl("ecparam", "-name", curve, "-genkey", "-noout")
    return openssl("ec", "-pubout", "-conv_form", form, given=private)


async def derive(guest, peer):
    placed = f"echo {b64encode(peer).decode()} | base64 -d > /tmp/peer"
    return await guest.attempt(f"{placed} && {DERIVE} && xxd -p /tmp/secret")


async def test_pkeyutl_derives_what_openssl_does_on_the_host(guest, tmp_path):
    await guest.run("insmod /lib/ecc.ko")
    for form in ("uncompressed", "compressed", "uncompressed"):
        trial, peer = EccTrial(None), new_public_key(form=form)
        (tmp_path / "peer").write_bytes(peer)
        arguments = ("-derive", "-keyform", "DER", "-inkey", "/dev/stdin", "-peerkey")
        expected = openssl(
            "pkeyutl", *arguments, tmp_path / "peer", given=private_der(trial.scalar)
        )
        await guest.run("cpukey forget")
        await trial.enter_again(guest)
        assert await derive(guest, peer) == (0, expected.hex() + "\n")

    public = await guest.run(f"openssl pkey {PROVIDERS} -in cpukey: -pubout")
    der = openssl("pkey", "-pubin", "-outform", "DER", given=public.encode())
    assert der.hex() == PUBLIC_KEY.format(public_point(trial.scalar))
    assert await leaks_in_ram(guest, trial.secrets) == []


async def test_failures_name_their_cause_and_other_keys_still_work(guest):
    async def failure(peer):
        status, output = await derive(guest, peer)
        assert status
        return output

    assert "module is not loaded" in await failure(new_public_key())
    await guest.run("insmod /lib/ecc.ko")
    assert "no key has been entered" in await failure(new_public_key())
    await EccTrial(None).enter_again(guest)
    assert "not on sect163k1" in await failure(new_public_key("sect163r2"))

    status, output = await guest.attempt(f"openssl pkey {PROVIDERS} -in cpukey:")
    assert status and "cannot leave the CPU" in output

    assert (
        await guest.run(
            "cd /tmp && "
            f"openssl genpkey {PROVIDERS} -algorithm EC -pkeyopt group:P-256 -out key && "
            "openssl pkey -in key -pubout -out peer && "
            f"openssl pkeyutl {PROVIDERS} -derive -inkey key -peerkey peer | wc -c"
        )
        == "32\n"
    )
