# SPDX-License-Identifier: MIT
"""`keytrace recover`: would this key have survived a cold boot?"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from keytrace.cli.progress import Progress
from keytrace.model.exit_status import status_of
from keytrace.text import printable

if TYPE_CHECKING:
    from keytrace.scanners.structures.aes.recovery.result import Recovery


def recover(
    image: Annotated[str, typer.Argument(help="A file, a block device, or - for stdin.")],
    budget: Annotated[
        float, typer.Option(metavar="SECONDS", help="Time for repair, once the image is searched.")
    ] = 50,
    decay: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="The image's measured decay, at its highest, as 0.3."),
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Read the image as plain bytes.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Locate decayed AES schedules in an image, repair them, and print their keys.

    Exits with 1 if a key was recovered, 0 if no schedule was found, 2 if it could not run and 3 if
    it gave up, or decay may have hidden a schedule.
    """
    from keytrace.scanners.structures.aes.recovery.recover import recover as recover_keys

    with Progress(image) as progress:
        result = recover_keys(image, budget=budget, decay=decay, raw=raw, progress=progress.update)
    print(result.to_json() if as_json else "\n".join(map(printable, _lines(result))))
    raise typer.Exit(status_of(result.verdict))


def _lines(result: "Recovery") -> Iterator[str]:
    for image in result.images:
        yield f"{image.path}: {image.format}, {image.bytes_scanned:,} bytes searched"
        yield from (f"  problem: {problem}" for problem in image.problems)
    for found in result.findings:
        yield (
            f"  {_place(found.layer, found.address or 0)}  AES-{found.bits} schedule, "
            f"{found.layout}, {found.decay:.0%} decayed to {found.ground_state}, "
            f"bit errors: {found.bit_errors}"
        )
        yield f"    key: {found.key}"
    for place in result.unresolved:
        yield (
            f"  {_place(place.layer, place.address)}  AES-{place.bits} candidate, "
            f"about {place.decay:.0%} decayed, no key ({place.cause})"
        )
    yield f"{result.verdict}: {result.reason}"


def _place(layer: str, address: int) -> str:
    return f"{layer} {address:#012x}".strip()
