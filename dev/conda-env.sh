#!/bin/sh
# Usage: conda-env.sh PREFIX PACKAGE_LIST. Makes the environment, or brings it up to the list.
set -eu
if [ -f "$1/conda-meta/history" ]; then verb=install; else verb=create; rm -rf "$1"; fi
exec "$CONDA" "$verb" --yes --quiet --prefix "$1" --override-channels --channel conda-forge --file "$2"
