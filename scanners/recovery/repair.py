# SPDX-License-Identifier: MIT
"""One attempt at the key of a schedule whose place and layout are given."""

import numpy as np

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.recovery import beam, planes
from keytrace.scanners.recovery.channel import REVERSE, Channel, Decay
from keytrace.scanners.recovery.lines import ranked_routes, route_at
from keytrace.scanners.recovery.verify import Fit, judge, measure, score_windows
from keytrace.scanners.structures.aes.layouts import Layout

_RIVAL_WIDTH = 2048
_RIVAL_ROUTES = 4
_STRAY_FLIPS = 2
_FAR_FROM_EXPLAINED = 0.1


def _in_schedule_order(stored: bytes, layout: Layout) -> Array:
    words = np.frombuffer(stored, ">u4" if layout.swapped else "<u4").astype(np.int64)
    return words.reshape(-1, 4)[::-1].ravel() if layout.backward else words


def repair(stored: bytes, layout: Layout, width: int, attempt: int, deadline: float) -> Fit | None:
    """None unless the bytes prove to be a schedule. Each `attempt` starts from other bytes."""
    seen, channel = _in_schedule_order(stored, layout), Decay.estimate(stored).channel()
    if layout.decrypt:
        found = planes.best_schedules(seen, layout, channel, width, attempt)
    else:
        data = seen.astype("<u4").view(np.uint8)
        ranked = ranked_routes(data, layout.nk, channel)
        route = route_at(layout.nk, ranked[attempt % len(ranked)])
        found = beam.best_schedules(data, route, channel, width, deadline)
    if not found or not (fit := measure(found[0], seen, layout)).is_schedule:
        return None
    if fit.reverse_share > _FAR_FROM_EXPLAINED:
        return fit
    # Where reverse flips are common, a rival that needs one more is not ruled out by that.
    reverse = max(REVERSE, (fit.reverse - _STRAY_FLIPS) / (fit.bits - fit.charged))
    channel = Decay(fit.ground, fit.lost / fit.charged).channel(reverse)
    if not layout.decrypt:
        found = _with_rivals(found, seen, layout, ranked, channel)
    return judge(found, seen, layout, channel)


def _with_rivals(
    found: list[Array], seen: Array, layout: Layout, ranked: Array, channel: Channel
) -> list[Array]:
    """Search around the best schedule, until several routes in a row find none better.

    A beam can lose the right key and keep a close relative. The routes take turns in starting at
    each byte of a word, so that some meet the difference only when the beam has room.
    """
    data = seen.astype("<u4").view(np.uint8)
    best, unbeaten, turn = found[0], 0, 0
    while unbeaten < _RIVAL_ROUTES:
        choices = ranked[ranked % 4 == turn % 4]
        route = route_at(layout.nk, choices[turn // 4 % len(choices)])
        found = found + beam.best_schedules(data, route, channel, _RIVAL_WIDTH, near=best)
        leader = found[score_windows(np.array(found), 0, seen, layout, channel).argmax()]
        unbeaten = unbeaten + 1 if np.array_equal(leader, best) else 0
        best, turn = leader, turn + 1
    return found
