# SPDX-License-Identifier: MIT
"""Gives the store watcher the scanners' forms of each secret, and judges what it saw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keytrace.harness.machine.guest import Guest
from keytrace.harness.watcher import Sighting, Watcher
from keytrace.harness.watcher.board import Patterns
from keytrace.model.finding import Finding
from keytrace.model.results import Checkpoint
from keytrace.model.secret import Secret
from keytrace.scanners.engine.listing import MAX_FINDINGS
from keytrace.scanners.known.forms import AS_IS, FormSet, form_sets, value_set
from keytrace.scanners.known.information import is_distinctive
from keytrace.targets.sdk.target import Expectation

CANARY_PATTERN = 0
# Between them, these two hold every 32-bit word of a secret, little-endian and big-endian.
WORD_ORDERS = (AS_IS, "32-bit words swapped")


@dataclass(frozen=True)
class LoneWord:
    """One instruction's store of one word of a secret, named alike under any key."""

    instruction: tuple[str, int]
    secret: str
    form: str
    offset: int


class StoreWatch:
    def __init__(self, guest: Guest, watcher: Watcher) -> None:
        self.guest, self.watcher = guest, watcher
        canary = value_set([""], [guest.canary], [[8] * len(guest.canary)])
        self._groups, self._forms = [_patterns(canary, has_words=False)], [("", canary, 0)]
        self._secrets: dict[str, Secret] = {}
        # A word that was in RAM before the guest had any key is no part of one.
        self._ram_before = watcher.read_ram()

    def trace(self, secrets: Sequence[Secret]) -> None:
        """Watch for any of these that are new."""
        new = [secret for secret in secrets if secret.name not in self._secrets]
        for secret in new:
            self._secrets[secret.name] = secret
            for forms in form_sets(secret) if is_distinctive(secret) else ():
                if forms.patterns.shape[1] >= 4:
                    has_words = forms.order in WORD_ORDERS and not forms.encoding
                    self._groups.append(_patterns(forms, has_words))
                    self._forms += [(secret.name, forms, row) for row in range(len(forms.labels))]
        if new:
            self.watcher.board.publish(self._groups)

    async def conclude(self, expected: Expectation) -> Checkpoint:
        """The verdict on all sightings but lone words, which chance explains."""
        at_start = self._canary_stores()
        await self.guest.plant_canary()
        counts = self.watcher.board.stores_by_cpu[: self.guest.hardware.cpus]
        controls = {
            "canary": self._canary_stores() > at_start > 0,
            "every_cpu_watched": all(counts),
            "every_sighting_kept": not self.watcher.board.header["overflowed"],
            "secrets_distinctive": all(map(is_distinctive, self._secrets.values())),
        }

        certain = self._certain_sightings()
        findings = dict(zip(certain, self.findings(list(certain.values())), strict=True))
        in_window = {at for at, seen in certain.items() if seen.in_window}
        wiped_in_time = in_window - self.watcher.outlived_window

        checkpoint = Checkpoint(
            name="stores",
            medium="stores",
            verdict="clean",
            expected=expected,
            reason=f"0 of {sum(counts):,} stores",
            controls={},
            measures={"stores": sum(counts)},
            in_entry_window=[findings[at] for at in sorted(wiped_in_time)],
        )
        convict(checkpoint, [found for at, found in findings.items() if at not in wiped_in_time])
        checkpoint.apply_controls(controls)
        return checkpoint

    def _certain_sightings(self) -> dict[int, Sighting]:
        """By position. Bytes that fit several forms go by the first, which is the plainest."""
        distinct: dict[tuple[int, ...], tuple[int, Sighting]] = {}
        for at, seen in sorted(enumerate(self.watcher.sightings()), key=lambda s: s[1].pattern):
            if seen.pattern != CANARY_PATTERN and not seen.is_lone_word:
                outlived = at in self.watcher.outlived_window
                store = (seen.instruction, seen.address, seen.length, seen.in_window, outlived)
                distinct.setdefault(store, (at, seen))
        return dict(sorted(distinct.values(), key=lambda entry: entry[0]))

    def _canary_stores(self) -> int:
        return sum(
            seen.times for seen in self.watcher.sightings() if seen.pattern == CANARY_PATTERN
        )

    def lone_words(self) -> dict[LoneWord, Sighting]:
        words = {}
        for seen in self.watcher.sightings():
            secret, forms, row = self._forms[seen.pattern]
            value = forms.patterns[row, seen.offset :][:4].tobytes()
            if seen.is_lone_word and not seen.in_window and value not in self._ram_before:
                instruction = self.guest.symbols.identify(seen.instruction)
                words[LoneWord(instruction, secret, forms.name(row), seen.offset)] = seen
        return words

    def findings(self, sightings: list[Sighting]) -> list[Finding]:
        names = self.guest.symbols.describe(seen.instruction for seen in sightings)
        findings = []
        for seen in sightings:
            secret, forms, row = self._forms[seen.pattern]
            followed = not seen.is_lone_word
            findings.append(
                Finding(
                    kind="store",
                    where=names[seen.instruction],
                    address=seen.address,
                    secret=secret,
                    form=forms.name(row),
                    offset=seen.offset,
                    length=seen.length,
                    times=seen.times,
                    stayed=seen.longest_stay if followed else None,
                    remains=seen.copies_in_ram > 0 if followed else None,
                )
            )
        return findings


def convict(checkpoint: Checkpoint, findings: list[Finding]) -> None:
    if findings:
        places = len({found.where for found in findings})
        checkpoint.verdict = "leak"
        checkpoint.reason = f"key material was stored from {places} places in the code"
        checkpoint.findings = findings[:MAX_FINDINGS]
        checkpoint.findings_omitted = len(findings) - len(checkpoint.findings)


def _patterns(forms: FormSet, has_words: bool) -> Patterns:
    offsets = range(-forms.lead % 4, forms.patterns.shape[1] - 3, 4) if has_words else ()
    return Patterns(forms.patterns, forms.bits.astype(np.uint8), offsets)
