#!/bin/sh
# numba will not even read a cache that it cannot write to, so the image's compiled kernels are copied.
set -eu
mkdir -p "$NUMBA_CACHE_DIR"
cp -R "$(dirname "$0")/kernels/." "$NUMBA_CACHE_DIR"
exec dicewatch "$@"
