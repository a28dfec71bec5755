#!/bin/sh
# SPDX-License-Identifier: MIT
# Remakes reports/reference and the README's picture from real runs.
# With --tables-only, it renders the results that are there already.
set -eu
keytrace=.venv/bin/keytrace
reference=reports/reference
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [ "${1:-}" != --tables-only ]; then
    # A run that is not as expected stops here, and leaves the published results as they were.
    for scenario in matrix faults threat-model dma; do
        $keytrace run $scenario --out "$scratch/runs/$scenario"
    done
    rm -rf $reference
    mv "$scratch/runs" $reference
fi

# The matrix leads. A folder that is named twice counts once.
for file in tables.md tables.tex key-tracing.csv report.html; do
    $keytrace report $reference/matrix*/ $reference/*/ --strict --output $reference/$file
done

$keytrace report $reference/matrix*/ --output "$scratch/page.html"
set -- --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync
[ "$(id -u)" != 0 ] || set -- "$@" --no-sandbox
chromium --headless "$@" --user-data-dir="$scratch/profile" --hide-scrollbars --window-size=760,604 \
    --screenshot=docs/report.png "file://$scratch/page.html" 2> "$scratch/chromium.log" ||
    { cat "$scratch/chromium.log" >&2; exit 2; }
