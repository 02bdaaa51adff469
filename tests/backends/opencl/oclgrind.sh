#!/usr/bin/env bash
# oclgrind.sh TESTS: runs the kernel tests on Oclgrind, which must report nothing: no race, no invalid access.
set -euo pipefail
command -v oclgrind >/dev/null || exit 77
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT

# Leaves Oclgrind's findings in $folder/log, and what else is printed in $folder/out.
simulate() {
  rm -f "$folder/log"
  XDG_CACHE_HOME=$folder oclgrind --data-races --uniform-writes --log "$folder/log" "$@" >"$folder/out" 2>&1
}

simulate "$1" '[racy]'
if ! grep -q 'data race' "$folder/log"; then
  echo "Oclgrind missed the race that it was shown." >&2
  exit 1
fi

if ! simulate "$1" '~[large]' || [[ -s $folder/log ]]; then
  head -n 100 "$folder/log" "$folder/out" >&2
  exit 1
fi
tail -n 2 "$folder/out"
