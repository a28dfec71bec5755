# SPDX-License-Identifier: MIT
"""A volume is filled over many sleeps, with wrong keys before each right one, and loses nothing."""

import os
import struct
from itertools import product
from random import Random

import pytest

from keytrace.harness.machine.sleep import enable_swap, hibernated, suspended
from keytrace.targets import default_targets
from keytrace.targets.sdk.volumes import REGION, VOLUME_SIZE
from tests.guest import job_is_waiting, job_status, keyed_cpus, start_job

pytestmark = [pytest.mark.anyio, pytest.mark.exhaustive]


class Cycles:
    """Each way of writing adds one region to every volume, around one or two sleeps."""

    def __init__(self, guest, trial, random):
        self.guest, self.trial, self.random = guest, trial, random

    async def sleep(self, how):
        async with how(self.guest):
            pass
        assert await keyed_cpus(self.guest) == ""

    async def unlock(self):
        before = self.disks()
        # Loop-Amnesia's volumes have a slot each, and TRESOR's one key is in slot 0.
        for slot, volume in getattr(self.trial, "slots", {0: self.trial.volumes[0]}).items():
            near_miss = int.from_bytes(volume.key) ^ 1 << self.random.randrange(256)
            if slot == 1:
                await self.trial.enter_new_master(self.guest)
            for wrong in (os.urandom(32), near_miss.to_bytes(32)):
                with self.guest.keys.offering(wrong):
                    assert "wrong key" in (await self.guest.attempt(f"cpukey -s {slot} channel"))[1]
            assert self.disks()[max(slot - 1, 0)] == before[max(slot - 1, 0)]
            with self.guest.keys.offering(volume.key):
                await self.guest.run(f"cpukey -s {slot} channel")

    def disks(self):
        return [self.guest.disks[index].read() for index in range(len(self.trial.volumes))]

    async def write_while_locked(self, how):
        await self.sleep(how)
        await start_job(self.guest, self.trial.next_lap())
        assert await job_is_waiting(self.guest)
        await self.unlock()
        assert await job_status(self.guest) == 0

    async def write_while_falling_asleep(self, how):
        await self.trial.work(self.guest)
        await start_job(self.guest, self.trial.endless_work())
        await self.guest.run("until [ -s /tmp/output ]; do usleep 9000; done")
        await self.sleep(how)
        assert await job_is_waiting(self.guest)
        await self.unlock()
        # The second line from now is of a whole lap after the sleep.
        await self.guest.run(
            "n=$(($(wc -l < /tmp/output) + 2)); "
            "until [ -e /tmp/status ] || [ $(wc -l < /tmp/output) -ge $n ]; do usleep 9000; done"
        )
        await self.guest.run("killall exercise")
        assert await job_status(self.guest) == 128 + 15

    async def write_to_the_page_cache(self, how):
        source, region = self.guest.disks[len(self.trial.volumes)].device, self.trial.laps
        before = self.disks()
        self.trial.laps += 1
        for volume in self.trial.volumes:
            # The last close of a device would flush it.
            await self.guest.run(
                f"exec 7< {volume.path}; sleep 9999 > /dev/null 2>&1 & "
                f"dd if={source} of={volume.path} bs={REGION} skip={region} seek={region} count=1"
            )
        assert self.disks() == before, "the data should not have reached the disk yet"
        await self.sleep(how)
        await self.unlock()
        await self.guest.run("sync; killall sleep")

    async def write_after_sleeping_twice(self, how):
        await self.sleep(self.random.choice((suspended, hibernated)))
        await self.write_while_locked(how)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", ["tresor", "loop-amnesia"])
async def test_no_sector_is_lost_over_many_sleeps(boot_guest, name, seed):
    target, random = default_targets()[name], Random(seed)
    trial = target.trial(None)
    guest = await boot_guest(target.parts, [*trial.disk_sizes, VOLUME_SIZE])
    words = range(trial.seed, trial.seed + VOLUME_SIZE // 8)
    guest.disks[len(trial.volumes)].write(struct.pack(f"<{len(words)}Q", *words))
    await trial.start(guest)
    await enable_swap(guest)

    cycles = Cycles(guest, trial, random)
    ways = [getattr(cycles, way) for way in dir(cycles) if way.startswith("write_")]
    plan = 2 * list(product(ways, (suspended, hibernated)))
    random.shuffle(plan)
    for write, how in plan:
        await write(how)
        assert trial.output_is_correct(guest), (trial.laps, write.__name__, how.__name__)

    assert trial.laps * REGION == VOLUME_SIZE
    await guest.run(f"exercise once {trial.seed} {trial.laps - 1} {trial.volumes[0].path}")
    guest.disks[0].write(bytes(512))
    assert not trial.output_is_correct(guest), "the check would notice one lost sector"
