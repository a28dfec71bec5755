#!/bin/sh
# SPDX-License-Identifier: MIT
# Writes constraints.txt from what is installed in .venv, as bare versions with no URLs.
set -eu
.venv/bin/python -m pip list --format freeze --exclude-editable --exclude pip --exclude setuptools > constraints.txt
