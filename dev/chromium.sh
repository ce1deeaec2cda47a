#!/bin/sh
# Sees that there is a browser for the tests. conda-forge has no Chromium, so it comes from the system.
set -eu
for browser in "${CHROMIUM:-chromium}" chromium-browser google-chrome; do
    if command -v "$browser" >/dev/null; then exit 0; fi
done
if [ "$(id -u)" = 0 ]; then as_root=env; else as_root="sudo -n env"; fi
if ! $as_root apt-get --version >/dev/null 2>&1; then
    echo "The browser tests need Chromium or Chrome. Install one, or set CHROMIUM to its path." >&2
    exit 1
fi
$as_root apt-get update -qq
$as_root DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium fonts-liberation
