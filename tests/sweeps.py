# SPDX-License-Identifier: MIT
"""`make test` runs a sample of a sweep, and `make test-exhaustive` runs the rest."""

import pytest


def sweep(cases, *, in_ci):
    """Parameters for `pytest.mark.parametrize`. A case of several values is a tuple."""
    cases = list(cases)
    assert set(in_ci) <= set(cases)
    return [
        pytest.param(
            *(case if isinstance(case, tuple) else [case]),
            marks=() if case in in_ci else pytest.mark.exhaustive,
        )
        for case in cases
    ]
