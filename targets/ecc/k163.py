# SPDX-License-Identifier: MIT
"""The host's own arithmetic on sect163k1 (SEC 2, and K-163 in FIPS 186).

A polynomial over GF(2) is an int. The work follows ladder.S, modulo z^29 f as field.h does, so
that its intermediates are the very words that the registers hold.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

SIZE = 21
BITS = 163
ORDER = 0x04000000000000000000020108A2E0CC0D99F8A5EF
GENERATOR_X = 0x02FE13C0537BBC11ACAA07D793DE4E6D5E5C94EEE8
GENERATOR_Y = 0x0289070FB05D38FF58321F2E800536D538CCDAA3D9

REGISTER_BITS = 192
_TAIL = 0xC9  # f = z^163 + z^7 + z^6 + z^3 + 1

Elements = dict[str, int]
Point = tuple[int, int]


def encode(x: int, y: int) -> bytes:
    return b"\x04" + x.to_bytes(SIZE) + y.to_bytes(SIZE)


GENERATOR = encode(GENERATOR_X, GENERATOR_Y)


def _carryless(a: int, b: int) -> int:
    product = 0
    while b:
        lowest = b & -b
        product, b = product ^ a * lowest, b ^ lowest
    return product


def _reduce(a: int, degree: int) -> int:
    """Modulo the multiple of f by a power of z that has this degree."""
    while excess := a >> degree:
        a ^= excess << degree ^ _carryless(excess, _TAIL << degree - BITS)
    return a


def _multiply(a: int, b: int) -> int:
    return _reduce(_carryless(a, b), REGISTER_BITS)


def _square(a: int) -> int:
    # Squaring spreads the bits out, as does reading binary digits in base 4.
    return _reduce(int(f"{a:b}", 4), REGISTER_BITS)


def _ladder_step(doubled: Point, other: Point, x: int) -> Elements:
    (x1, z1), (x2, z2) = doubled, other
    left, right, own = _multiply(x2, z1), _multiply(x1, z2), _multiply(x1, z1)
    half_doubled, sum_z = _square(x1 ^ z1), _square(left ^ right)
    return {
        "X2 Z1": left,
        "X1 Z2": right,
        "X1 Z1": own,
        "X2 Z1 + X1 Z2": left ^ right,
        "X1 + Z1": x1 ^ z1,
        "(X1 + Z1)^2": half_doubled,
        "X1": _square(half_doubled),
        "Z1": _square(own),
        "X2": _multiply(left, right) ^ _multiply(x, sum_z),
        "Z2": sum_z,
    }


def _powers_towards_inverse(a: int) -> Iterator[int]:
    """Itoh and Tsujii's chain, which ends in 1 / a."""
    power, ones = a, 1
    for bit in f"{BITS - 1:b}"[1:]:
        factors = [(ones, power), (1, a)] if bit == "1" else [(ones, power)]
        for squarings, factor in factors:
            for _ in range(squarings):
                yield (power := _square(power))
            yield (power := _multiply(power, factor))
            ones += squarings
    yield _square(power)


def _affine_conversion(result: Point, following: Point, x: int, y: int) -> Elements:
    (x1, z1), (x2, z2) = result, following
    x_z1, x_z2, z1_z2 = _multiply(x, z1), _multiply(x, z2), _multiply(z1, z2)
    denominator = _multiply(x, z1_z2)
    *powers, inverse = _powers_towards_inverse(denominator)
    return {
        "x Z1": x_z1,
        "x Z2": x_z2,
        "Z1 Z2": z1_z2,
        "X1 + x Z1": x1 ^ x_z1,
        "X2 + x Z2": x2 ^ x_z2,
        "x's numerator": _multiply(x1, x_z2),
        "y's numerator": _multiply(x1 ^ x_z1, x2 ^ x_z2) ^ _multiply(_square(x) ^ y, z1_z2),
        "denominator": denominator,
        **{f"power {number}": power for number, power in enumerate(powers, 1)},
        "inverse": inverse,
    }


@dataclass(frozen=True)
class Multiplication:
    steps: list[Elements] = field(repr=False)
    """What each step of the ladder computes, from the scalar's top bit down."""
    conversion: Elements = field(repr=False)
    """What the return to affine coordinates computes on the way to the result."""
    result: Point = field(repr=False)

    @property
    def shared_secret(self) -> bytes:
        return self.result[0].to_bytes(SIZE)


def multiply(scalar: int, x: int = GENERATOR_X, y: int = GENERATOR_Y) -> Multiplication:
    points, steps = [(1, 0), (x, 1)], []
    for bit in map(int, f"{scalar:0{BITS}b}"):
        step = _ladder_step(points[bit], points[1 - bit], x)
        points[bit], points[1 - bit] = (step["X1"], step["Z1"]), (step["X2"], step["Z2"])
        steps.append(step)
    conversion = _affine_conversion(points[0], points[1], x, y)
    new_x, slope = (
        _reduce(_multiply(conversion[f"{name}'s numerator"], conversion["inverse"]), BITS)
        for name in "xy"
    )
    # Only n - 1 divides by zero, and its result is the point's negative.
    result = (new_x, _reduce(_multiply(x ^ new_x, slope), BITS) ^ y) if new_x else (x, x ^ y)
    return Multiplication(steps, conversion, result)
