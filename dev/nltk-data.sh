#!/bin/sh
# Usage: nltk-data.sh FOLDER. Keeps the three parts of conda-forge's nltk_data that the tests read.
set -eu
data=$1 scratch=$1.download
rm -rf "$data" "$scratch"
CONDA_PKGS_DIRS=$scratch/pkgs "$CONDA" create --yes --quiet --no-deps --prefix "$scratch/env" \
    --override-channels --channel conda-forge nltk_data
for part in corpora/state_union tokenizers/punkt taggers/averaged_perceptron_tagger; do
    mkdir -p "$data/$(dirname $part)"
    cp -RL "$(find "$scratch/env" -type d -path "*/$part")" "$data/$part"
done
rm -rf "$scratch"
