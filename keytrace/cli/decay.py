# SPDX-License-Identifier: MIT
"""`keytrace decay`: measure how a machine's RAM decays, and decay dumps in simulation."""

import signal
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from keytrace.cli.progress import Progress
from keytrace.errors import KeytraceError
from keytrace.model.exit_status import status_of
from keytrace.private_file import new_private_file
from keytrace.text import printable

if TYPE_CHECKING:
    from keytrace.scanners.decay.measure import Measurement
    from keytrace.scanners.decay.model import DecayModel

_REGIONS_SHOWN = 8
_MAP_FORMATS = (".png", ".svg", ".pdf")

decay = typer.Typer(
    help="Measure how RAM decays without power, or simulate it.", no_args_is_help=True
)

_Image = Annotated[str, typer.Argument(help="A file, a block device, or - for stdin.")]
_Raw = Annotated[bool, typer.Option("--raw", help="Read the image as plain bytes.")]
_Seed = Annotated[int, typer.Option(metavar="N", help="Selects the pattern.")]


@decay.command()
def fill(
    seed: _Seed = 0,
    mib: Annotated[
        int | None, typer.Option(metavar="N", help="By default nearly all that is available.")
    ] = None,
) -> None:
    """Fill this machine's RAM with the pattern, and hold it until the power is cut."""
    from keytrace.scanners.decay.fill import fill as fill_ram

    with fill_ram(seed, mib) as memory:
        print(f"filled {len(memory) >> 20} MiB with seed {seed}; cut the power now", flush=True)
        signal.pause()


@decay.command()
def source() -> None:
    """Print the fill as a C program, for a system without Python."""
    from keytrace.targets.sdk.parts import DECAY_FILL

    print(DECAY_FILL.source.read_text(), end="")


@decay.command()
def measure(
    image: _Image,
    seed: _Seed = 0,
    filled_mib: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The size that the fill printed.")
    ] = None,
    map_path: Annotated[
        Path | None, typer.Option("--map", metavar="FILE", help="Draw a .png, .svg or .pdf map.")
    ] = None,
    raw: _Raw = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Measure flip rates, ground states and overwritten RAM in a capture of the pattern.

    Exits with 0 if it measured them, 2 if it could not run and 3 if inconclusive.
    """
    from keytrace.scanners.decay.measure import measure_decay

    if map_path and map_path.suffix.lower() not in _MAP_FORMATS:
        raise KeytraceError(f"cannot draw {map_path}. End its name in {', '.join(_MAP_FORMATS)}.")
    with new_private_file(map_path) if map_path else nullcontext() as picture:
        with Progress(image) as progress:
            result = measure_decay(
                image, seed, filled_mib=filled_mib, raw=raw, progress=progress.update
            )
        if map_path and picture:
            from keytrace.reports.decay_map import draw_map

            draw_map(result).savefig(picture, format=map_path.suffix[1:].lower())
    lines = _lines(result, "the filled" if filled_mib else "all")
    print(result.to_json() if as_json else "\n".join(map(printable, lines)))
    if result.verdict == "inconclusive":
        raise typer.Exit(status_of("inconclusive"))


@decay.command()
def simulate(
    image: _Image,
    output: Annotated[Path, typer.Argument(help="A new file: raw for a raw image, else LiME.")],
    rate: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Of the charged bits, such as 0.3.")
    ] = None,
    reverse: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Of the other bits. By default 0.")
    ] = None,
    ground_state: Annotated[
        int | None, typer.Option(metavar="0|1", help="What bits decay to. By default 0.")
    ] = None,
    stripe_kib: Annotated[
        int | None, typer.Option(metavar="N", help="Alternate the ground state every N KiB.")
    ] = None,
    like: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Decay as in this `measure --json`.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Selects the bits that flip.")] = 0,
    raw: _Raw = False,
) -> None:
    """Write a decayed copy of a dump. The same options always give the same copy.

    Exits with 0 if it wrote it, 2 if it could not run and 3 if the dump was damaged.
    """
    from keytrace.scanners.decay.model import UniformDecay
    from keytrace.scanners.decay.simulate import simulate_decay

    model: DecayModel
    if like and {rate, reverse, ground_state, stripe_kib} == {None}:
        model = _measured_model(like)
    elif rate is not None and not like:
        model = UniformDecay(rate, reverse or 0, ground_state or 0, stripe_kib)
    else:
        raise KeytraceError("give either --rate, with any other model options, or only --like.")
    with new_private_file(output) as file, Progress(image) as progress:
        report = simulate_decay(image, file, model, seed, raw=raw, progress=progress.update)
    print(printable(f"{output}: {report.bytes_scanned:,} bytes of {report.path}, decayed"))
    for problem in report.problems:
        print(printable(f"problem: {problem}"), file=sys.stderr)
    if report.problems:
        raise typer.Exit(status_of("inconclusive"))


def _measured_model(path: Path) -> "DecayModel":
    from keytrace.scanners.decay.measure import Measurement
    from keytrace.scanners.decay.model import MeasuredDecay

    try:
        measurement = Measurement.model_validate_json(path.read_bytes())
    except ValueError as error:
        raise KeytraceError(f"{path} is not the output of `decay measure --json`.") from error
    if measurement.verdict != "measured":
        raise KeytraceError(f"{path} gives no model, being inconclusive: {measurement.reason}")
    return MeasuredDecay(measurement.regions)


def _lines(result: "Measurement", filled: str) -> Iterator[str]:
    total = sum(result.pages.values())
    yield f"{result.image.path}: {result.image.format}, {total:,} pages"
    yield "  pages: " + ", ".join(f"{n / total:.1%} {name}" for name, n in result.pages.items())
    yield f"  without the pattern: {result.overwritten:.1%} of {filled} pages"
    if result.one_to_zero is not None:
        yield f"  flips: {result.one_to_zero:.4%} of ones, {result.zero_to_one:.4%} of zeros"
    for region in result.regions[:_REGIONS_SHOWN]:
        yield (
            f"  {region.address:#012x}  {region.size >> 10:>9,} KiB  ground state "
            f"{region.ground_state}, decay {region.decay:.4%}, reverse {region.reverse:.4%}"
        )
    if (more := len(result.regions) - _REGIONS_SHOWN) > 0:
        yield f"  and {more:,} more regions (see --json)"
    yield f"{result.verdict} ({result.memory}): {result.reason}"
