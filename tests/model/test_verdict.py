# SPDX-License-Identifier: MIT
"""Nothing but a search without doubts, and a full set of met controls, gives clean."""

from functools import reduce
from operator import or_

from hypothesis import given, settings
from hypothesis import strategies as st

from keytrace.model.exit_status import status_of
from keytrace.model.verdict import Grounds, decide

NAMES = st.sampled_from(["canary", "every_byte_read", "state_reached", "other"])
SELDOM = st.sampled_from([(), (), (), (), (), ("something",)])
MOSTLY_MET = st.dictionaries(NAMES, st.sampled_from([True] * 7 + [False]))
REPORTS = st.lists(st.builds(Grounds, SELDOM, SELDOM, MOSTLY_MET, st.sampled_from(["", "all"])))


@settings(derandomize=True, max_examples=1000, deadline=None, database=None)
@given(REPORTS, st.sets(NAMES))
def test_clean_needs_everything_and_a_leak_needs_nothing(reports, required):
    verdict, reason = decide(reduce(or_, reports, Grounds()), required)
    outcomes = [(name, met) for each in reports for name, met in each.controls.items()]
    is_sound = (
        any(each.covered for each in reports)
        and not any(each.doubts for each in reports)
        and {met for _, met in outcomes} == {True}
        and required <= dict(outcomes).keys()
    )
    leaks = any(each.leaks for each in reports)
    assert verdict == ("leak" if leaks else "clean" if is_sound else "inconclusive")
    assert reason


def test_forgotten_control_is_named():
    searched = Grounds(controls={"canary": True}, covered="nothing found")
    assert decide(searched, ["canary"]) == ("clean", "nothing found")
    verdict, reason = decide(searched, ["canary", "state_reached"])
    assert verdict == "inconclusive" and reason.endswith("failed: state_reached")


def test_exit_status_goes_by_the_gravest_outcome():
    assert status_of() == status_of("clean", "not applicable") == 0
    assert status_of("clean", "inconclusive") == 3
    assert status_of("inconclusive", "could not run") == 2
    assert status_of("could not run", "leak", "inconclusive") == 1
