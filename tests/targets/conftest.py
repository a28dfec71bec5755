# SPDX-License-Identifier: MIT
"""A guest in which a module's `target` has its key, and has worked once."""

import pytest


@pytest.fixture
def trial(target):
    return target.trial(None)


@pytest.fixture
async def guest(boot_guest, target, trial):
    guest = await boot_guest(target.parts, trial.disk_sizes)
    await trial.start(guest)
    await trial.work(guest)
    return guest
