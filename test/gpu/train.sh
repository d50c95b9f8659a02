#!/usr/bin/env bash
# train.sh RANKS LAST_STEP: train.py in a script as people write them, with a trap and tee.
trap 'echo "the script ends"' EXIT INT TERM
torchrun --standalone --nproc-per-node="$1" "$(dirname "$0")/train.py" "$2" 2>&1 | tee train.log
