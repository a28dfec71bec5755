#!/bin/sh
# SPDX-License-Identifier: MIT
# Installs the Debian packages whose command or file, as the given lists name it, is missing.
set -eu
PATH=$PATH:/usr/sbin:/sbin

missing=$(grep -hv '^#' "$@" | while read -r package proof _; do
    case $package in linux-source-*) [ -z "${KEYTRACE_KERNEL_SOURCE:-}" ] || continue ;; esac
    case $proof in
        /*) [ -e "$proof" ] ;;
        *) command -v "$proof" > /dev/null ;;
    esac || printf ' %s' "$package"
done)
"${PYTHON:-python3}" -c 'import ensurepip' 2> /dev/null || missing="$missing python3-venv"
[ -n "$missing" ] || exit 0

if ! command -v apt-get > /dev/null; then
    echo "error: install your system's equivalents of these Debian packages:$missing" >&2
    exit 2
fi
echo "Installing system packages:$missing" >&2
as_root=$([ "$(id -u)" = 0 ] || echo sudo)
# One broken third-party source fails the update, and need not stop the install.
$as_root apt-get update -qq || true
# dpkg prints a thousand lines of progress. Its errors go to stderr, and still show.
$as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o Dpkg::Use-Pty=0 $missing > /dev/null
