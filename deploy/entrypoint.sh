#!/bin/sh
# numba will not even read a cache that it cannot write to, so the image's compiled kernels are copied.
set -eu
{ mkdir -p "$NUMBA_CACHE_DIR" && cp -R "$(dirname "$0")/kernels/." "$NUMBA_CACHE_DIR"; } 2>/dev/null ||
  echo "$NUMBA_CACHE_DIR is not writable, so this start compiles the kernels anew" >&2
exec dicewatch "$@"
