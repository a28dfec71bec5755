# SPDX-License-Identifier: MIT
"""The array type that the scanners pass around."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
