# SPDX-License-Identifier: MIT
"""Gives the store watcher the scanners' forms of each secret, and reports what it saw."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass

import numpy as np

from keytrace.harness.machine.evidence import Evidence, Exhibit
from keytrace.harness.machine.guest import Guest
from keytrace.harness.machine.qemu import Hardware
from keytrace.harness.watcher import Sighting, Watcher
from keytrace.harness.watcher.board import Patterns
from keytrace.model.finding import AnyFinding, Store
from keytrace.model.observation import Conclusion, Observation, controlled
from keytrace.model.results import Checkpoint, Figures
from keytrace.model.secret import Secret
from keytrace.model.verdict import Grounds
from keytrace.scanners.engine.listing import MAX_FINDINGS
from keytrace.scanners.known.forms import AS_IS, FormSet, form_sets, value_set
from keytrace.scanners.known.information import is_distinctive
from keytrace.scenarios.detectors import Action, Detector, Plan, Repeat

STORES = Exhibit("stores", "stores")
# Hibernation copies millions of random words, so with a thousand traced values one further key
# would repeat a chance match in about one cell of 100. Each further key divides that by 1,000.
CONFIRMING_KEYS = 3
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


class StoreWatch(Detector):
    needs_emulation = True

    @classmethod
    def applies_to(cls, plan: Plan) -> bool:
        return plan.watch

    def __init__(self, plan: Plan, stack: ExitStack) -> None:
        super().__init__(plan, stack)
        self.watcher = Watcher(plan.hardware, stack)
        self.lone_words: dict[LoneWord, Sighting] = {}
        self._secrets: dict[str, Secret] = {}
        self._seen = Observation()

    def equip(self, hardware: Hardware) -> Hardware:
        return self.watcher.equip(hardware)

    def start(self, guest: Guest) -> None:
        super().start(guest)
        canary = value_set([""], [guest.canary], [[8] * len(guest.canary)])
        self._groups, self._forms = [_patterns(canary, has_words=False)], [("", canary, 0)]
        # A word that was in RAM before the guest had any key is no part of one.
        self._ram_before = self.watcher.read_ram()
        self.before_keys()

    def entry_window(self) -> AbstractContextManager[None]:
        return self.watcher.window()

    def before_keys(self) -> None:
        new = [each for each in self.plan.trial.secrets if each.name not in self._secrets]
        for secret in new:
            self._secrets[secret.name] = secret
            for forms in form_sets(secret) if is_distinctive(secret) else ():
                if forms.patterns.shape[1] >= 4:
                    has_words = forms.order in WORD_ORDERS and not forms.encoding
                    self._groups.append(_patterns(forms, has_words))
                    self._forms += [(secret.name, forms, row) for row in range(len(forms.labels))]
        if new:
            self.watcher.board.publish(self._groups)

    async def finish(self, revive: Action) -> Sequence[Evidence]:
        """Reports all sightings but lone words, which chance may explain."""
        await revive()
        at_start = self._canary_stores()
        await self.guest.plant_canary()
        counts = self.watcher.board.stores_by_cpu[: self.plan.hardware.cpus]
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

        self.lone_words = self._lone_words()
        self._seen = _leaking([each for at, each in findings.items() if at not in wiped_in_time])
        self._seen |= Observation(
            Grounds(controls=controls, covered=f"0 of {sum(counts):,} stores"),
            Figures(
                measures={"stores": sum(counts)},
                in_entry_window=[findings[at] for at in sorted(wiped_in_time)],
            ),
        )
        return [STORES]

    async def look(self, evidence: Evidence, secrets: Sequence[Secret]) -> Observation | None:
        return self._seen if evidence is STORES else None

    async def conclude(self, repeat: Repeat | None) -> Conclusion:
        """Among so many stores a 32-bit match comes by chance, but not again under other keys."""
        if not repeat or not self.lone_words or self._seen.grounds.leaks:
            return Conclusion()
        repeated, trusted, leaks = self.lone_words, True, dict[str, Checkpoint]()
        for number in range(1, CONFIRMING_KEYS + 1):
            if repeated and trusted:
                result, detectors = await repeat()
                again, trusted = self.among(detectors).lone_words, result.is_conclusive
                repeated = {word: seen for word, seen in repeated.items() if word in again}
                for each in (each for each in result.checkpoints if each.verdict == "leak"):
                    name = f"confirming-run-{number}.{each.name}"
                    leaks.setdefault(each.name, each.model_copy(update={"name": name}))
        seen = _leaking(self.findings(list(repeated.values())) if trusted else [])
        seen |= controlled({"second_run_finished": trusted})
        seen |= Observation(
            figures=Figures(measures={"lone_words_tried_again": len(self.lone_words)})
        )
        return Conclusion(at={STORES.checkpoint: seen}, leaks_elsewhere=leaks)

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

    def _lone_words(self) -> dict[LoneWord, Sighting]:
        words = {}
        for seen in self.watcher.sightings():
            secret, forms, row = self._forms[seen.pattern]
            value = forms.patterns[row, seen.offset :][:4].tobytes()
            if seen.is_lone_word and not seen.in_window and value not in self._ram_before:
                instruction = self.guest.symbols.identify(seen.instruction)
                words[LoneWord(instruction, secret, forms.name(row), seen.offset)] = seen
        return words

    def findings(self, sightings: list[Sighting]) -> list[AnyFinding]:
        names = self.guest.symbols.describe(seen.instruction for seen in sightings)
        findings: list[AnyFinding] = []
        for seen in sightings:
            secret, forms, row = self._forms[seen.pattern]
            followed = not seen.is_lone_word
            findings.append(
                Store(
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


def _leaking(findings: list[AnyFinding]) -> Observation:
    places, listed = len({found.where for found in findings}), findings[:MAX_FINDINGS]
    leaks = [f"key material was stored from {places} places in the code"] if findings else []
    figures = Figures(findings=listed, findings_omitted=len(findings) - len(listed))
    return Observation(Grounds(leaks), figures)


def _patterns(forms: FormSet, has_words: bool) -> Patterns:
    offsets = range(-forms.lead % 4, forms.patterns.shape[1] - 3, 4) if has_words else ()
    return Patterns(forms.patterns, forms.bits.astype(np.uint8), offsets)


DETECTOR = StoreWatch
