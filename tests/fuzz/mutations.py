# SPDX-License-Identifier: MIT
"""Damage that knows where a file's fields, tokens or values are."""

import re

LIMITS = [(1 << bits) + step for bits in (7, 8, 15, 16, 24, 31, 32, 40, 62, 63) for step in (-1, 0)]
STEPS = (1, 8, 16, 24, 32, 512, 4096)
TOKEN = re.compile(r"\w+|\s+|.", re.DOTALL)
ODD_TEXT = [
    *"\0\t\n\r \x1b\x7f\x85\xa0\u200b\u2028\ufeff\"'`#=:;,.-_/\\[]{}()<>$%*é٣İ😀",
    *("\r\n", "0x", "-1", "0", "1e999", "nan", "true", "..", "../", "~", "-----", "9" * 5000),
]
ODD_VALUES = [
    *(None, True, False, 0, -1, 1.5, float("inf"), 1 << 31, 1 << 63, 10**30, 10**400),
    *(
        "",
        " ",
        ".",
        "/",
        "..",
        "\0",
        "a\nb",
        "\ud800",
        "x" * 5000,
        "clean",
        "leak",
        "~",
    ),
    *([], [[]], [""], [0], {}, {"": ""}, {"a": {}}),
]


def garble(generator, data, fields):
    """Up to three changes, most of them in or at the ranges of `fields`."""
    data = bytearray(data)
    for _ in range(generator.choice((1, 1, 1, 2, 3))):
        at = generator.choice(generator.choice([*fields, range(len(data) + 1)]))
        change = _change_number if generator.random() < 0.65 else _change_layout
        change(generator, data, at, generator.choice(generator.choice(fields)))
    return bytes(data)


def _change_number(generator, data, at, other):
    width = generator.choice((1, 2, 4, 8))
    at, other = at - at % width * generator.randrange(2), other - other % width
    order = generator.choice(("little", "big"))
    old, copied = (int.from_bytes(data[place : place + width], order) for place in (at, other))
    new = generator.choice(
        [
            *(0, -1, old * 2, old // 2, copied, len(data), generator.choice(LIMITS)),
            *(old + generator.choice(STEPS), old - generator.choice(STEPS)),
            *(old ^ 1 << generator.randrange(8 * width), old & old - 1),
            generator.getrandbits(64),
        ]
    )
    data[at : at + width] = (new % (1 << 8 * width)).to_bytes(width, order)


def _change_layout(generator, data, at, other):
    size = generator.choice(STEPS)
    at -= at % size * generator.randrange(2)
    filling = generator.choice([bytes(size), generator.randbytes(size), data[other : other + size]])
    match generator.randrange(7):
        case 0:
            del data[at:]
        case 1:
            del data[at : at + size]
        case 2:
            data[at:at] = filling
        case 3:
            data += data[at * generator.randrange(2) :]
        case 4:
            data[at:other] = data[at:other] * 2
        case _:
            data[at : at + size] = filling


def mistype(generator, text):
    """Drop, double, move or replace a few tokens or lines."""
    for _ in range(generator.choice((1, 1, 2, 3))):
        parts = generator.choice([TOKEN.findall(text), text.splitlines(True)]) or [""]
        at, odd = generator.randrange(len(parts)), generator.choice(ODD_TEXT)
        part, cut = parts[at], generator.randint(0, len(parts[at]))
        parts[at] = generator.choice(
            [
                *("", odd, part * 2, part + odd, odd * 3000 + part, generator.choice(parts)),
                *(part[:cut] + odd + part[cut:], part[:cut] + part[cut + 1 :], part.swapcase()),
            ]
        )
        text = "".join(parts)
    return text


def replace_value(generator, tree):
    """A copy of nested dicts and lists, with one value gone, odd, or taken from a neighbour."""
    if not (isinstance(tree, dict | list) and tree) or generator.random() < 0.05:
        return generator.choice(ODD_VALUES)
    tree = tree.copy()
    keys = list(tree) if isinstance(tree, dict) else range(len(tree))
    key, roll = generator.choice(keys), generator.random()
    if roll < 0.08:
        del tree[key]
    elif roll < 0.14:
        tree[key] = tree[generator.choice(keys)]
    else:
        tree[key] = replace_value(generator, tree[key])
    return tree
