# SPDX-License-Identifier: MIT
"""Waiting for a prompt, however much the guest has printed."""

import asyncio

import pytest

from keytrace.harness.machine.serial import CONSOLE_LIMIT, Console

pytestmark = pytest.mark.anyio

PROMPT = b"Passphrase: "
FLOOD = b"." * 3 * CONSOLE_LIMIT


async def receive(console, *pieces):
    for piece in pieces:
        reader = asyncio.StreamReader()
        reader.feed_data(piece)
        reader.feed_eof()
        await console.serve((reader, None))


@pytest.mark.parametrize("before", [0, CONSOLE_LIMIT - 5, CONSOLE_LIMIT, len(FLOOD)])
async def test_new_prompt_is_seen_and_an_old_one_is_not(before):
    console = Console()
    await receive(console, FLOOD[:before], PROMPT)
    since = console.position
    waiting = asyncio.create_task(console.expect(PROMPT, since))
    await receive(console, b"wrong\n", PROMPT[:5])
    assert not waiting.done()
    await receive(console, PROMPT[5:] + b"echo")
    assert waiting.result() == before + len(PROMPT + b"wrong\n" + PROMPT)
    assert console.since(since) == b"wrong\nPassphrase: echo"


async def test_prompt_amid_a_flood_is_seen_and_the_flood_is_not_kept():
    console = Console()
    waiting = asyncio.create_task(console.expect(PROMPT, 0))
    await receive(console, FLOOD + PROMPT + FLOOD)
    assert waiting.result() == len(FLOOD + PROMPT)
    assert len(console.output) == len(console.since(0)) == CONSOLE_LIMIT
