# SPDX-License-Identifier: MIT
"""One attempt at the key of a schedule whose place and layout are given."""

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.structures.aes.fitting import Sighting
from keytrace.scanners.structures.aes.layouts import Layout
from keytrace.scanners.structures.aes.recovery import beam, planes
from keytrace.scanners.structures.aes.recovery.channel import REVERSE, Decay
from keytrace.scanners.structures.aes.recovery.lines import ranked_routes, routes
from keytrace.scanners.structures.aes.recovery.verify import Fit, judge, measure, score_windows

_RIVAL_WIDTH = 2048
_RIVAL_ROUTES = 4
_STRAY_FLIPS = 2
_FAR_FROM_EXPLAINED = 0.1


def repair(stored: bytes, layout: Layout, width: int, attempt: int, deadline: float) -> Fit | None:
    """None unless the bytes prove to be a schedule. Each `attempt` starts from other bytes."""
    words, channel = layout.read(stored), Decay.estimate(stored).channel()
    seen = Sighting(words, layout, channel, 0, len(words))
    if layout.decrypt:
        found = planes.best_schedules(seen, width, attempt)
    else:
        data = words.astype("<u4").view(np.uint8)
        ranked = ranked_routes(data, layout.nk, channel)
        route = routes(layout.nk)[ranked[attempt % len(ranked)]]
        found = beam.best_schedules(data, route, channel, width, deadline)
    if not found or not (fit := measure(found[0], seen)).is_schedule:
        return None
    if fit.reverse_share > _FAR_FROM_EXPLAINED:
        return fit
    # Where reverse flips are common, a rival that needs one more is not ruled out by that.
    reverse = max(REVERSE, (fit.reverse - _STRAY_FLIPS) / (fit.bits - fit.charged))
    seen = seen._replace(channel=Decay(fit.ground, fit.lost / fit.charged).channel(reverse))
    return judge(found if layout.decrypt else _with_rivals(found, seen, data, ranked), seen)


def _with_rivals(found: list[Array], seen: Sighting, data: Array, ranked: Array) -> list[Array]:
    """Search around the best schedule, until several routes in a row find none better.

    A beam can lose the right key and keep a close relative. The routes take turns in starting at
    each byte of a word, so that some meet the difference only when the beam has room.
    """
    best, unbeaten, turn = found[0], 0, 0
    while unbeaten < _RIVAL_ROUTES:
        choices = ranked[ranked % 4 == turn % 4]
        route = routes(seen.layout.nk)[choices[turn // 4 % len(choices)]]
        found = found + beam.best_schedules(data, route, seen.channel, _RIVAL_WIDTH, near=best)
        leader = found[score_windows(np.array(found), 0, seen).argmax()]
        unbeaten = unbeaten + 1 if np.array_equal(leader, best) else 0
        best, turn = leader, turn + 1
    return found
