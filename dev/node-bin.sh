#!/bin/sh
# Usage: node-bin.sh FOLDER. Links the system's programs there, but for Python, Java and conda.
set -eu
mkdir -p "$1"
for folder in /usr/bin/ /bin/; do
    find "$folder" -mindepth 1 -maxdepth 1 ! -name 'python*' ! -name 'pip*' ! -name 'java*' \
        ! -name '*conda*' ! -name '*mamba*' -exec sh -c 'ln -sf "$@" "$0"' "$1" {} +
done
