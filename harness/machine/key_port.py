# SPDX-License-Identifier: MIT
"""Hands keys to a guest that reads them from an I/O port straight into registers."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Protocol

from keytrace.harness.machine.serial import Line

OFFER, DECLINE = b"K", b"N"  # as in cpukey-uapi.h


class KeyListener(Protocol):
    def before_keys(self) -> None:
        """The guest may be about to get a secret that it has not had."""

    def entry_window(self) -> AbstractContextManager[None]: ...


class KeyPort:
    def __init__(self, listeners: Sequence[KeyListener] = ()) -> None:
        self._listeners = listeners
        self._keys: list[bytes] = []
        self._deferred: Callable[[], Awaitable[None]] | None = None

    def announce(self) -> None:
        for listener in self._listeners:
            listener.before_keys()

    @contextmanager
    def entry_window(self) -> Iterator[None]:
        self.announce()
        with ExitStack() as stack:
            for listener in self._listeners:
                stack.enter_context(listener.entry_window())
            yield

    @contextmanager
    def offering(self, *keys: bytes) -> Iterator[None]:
        self.announce()
        self._keys = list(keys)
        try:
            yield
        finally:
            self._keys = []

    def defer(self, go_on: Callable[[], Awaitable[None]]) -> None:
        """The machine is waiting for a key, so `give` is where it will go on."""
        self._deferred = go_on

    async def give(self, *keys: bytes) -> None:
        if go_on := self._deferred:
            self._deferred = None
            with self.offering(*keys):
                await go_on()

    async def serve(self, line: Line) -> None:
        reader, writer = line
        while request := await reader.read(1):
            if self._keys and len(self._keys[0]) == request[0]:
                writer.write(OFFER + self._keys[0])
                self._keys = self._keys[1:] or self._keys
            else:
                writer.write(DECLINE)
