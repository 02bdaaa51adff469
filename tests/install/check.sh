#!/usr/bin/env bash
# Uses the project as a stranger does, in a folder outside the checkout. Run it as `./dev test-install`.
# FetchContent clones the checkout, so it sees what is committed.
set -euo pipefail

root=$1 archive=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$root/docs/examples" "$root/models/matting_small.onnx" .

fail() {
  echo "test-install: $1" >&2
  exit 1
}

# Shows the output only of a command that fails.
quietly() {
  "$@" >log 2>&1 || {
    cat log >&2
    fail "this failed: $*"
  }
}

check_embedding() {
  [[ $(env -i "$1" matting_small.onnx) == "float[1,1,256,256]"* ]] || fail "$1 gave another output"
}

echo "The installed package"
quietly cmake --install "$root/build" --prefix first-home
mv first-home installed
diff <(cd installed/include && find . -type f | sort) <(cd "$root" && find ./*/include -type f | cut -d/ -f4- |
  sed 's|^|./|' | sort) || fail "the installed headers are not the public ones"
quietly cmake -S examples -B with-package -G Ninja -DCMAKE_PREFIX_PATH="$work/installed"
quietly cmake --build with-package --target embed example_plugin
check_embedding with-package/embed
quietly env -i installed/bin/graph-opt matting_small.onnx --plugin with-package/libexample_plugin.so

echo "The archive"
mkdir "un packed"
tar -xzf "$archive" -C "un packed" --strip-components=1
program="$work/un packed/bin/graph-opt"
quietly env -i "$program" matting_small.onnx -o small.onnx --verify
quietly env -i "$program" run small.onnx
quietly env -i "$program" run small.onnx --plugin with-package/libexample_plugin.so
if ldd "$program" | grep '=>' | grep -vF "$work/un packed/" | grep -vE 'lib(c|m|dl|rt|pthread)\.so|ld-linux'; then
  fail "the archive's program loads those libraries from outside it"
fi
[[ -s "un packed/share/licenses/onednn/LICENSE" ]] || fail "the archive has no licence of oneDNN"

echo "FetchContent"
quietly cmake -S examples -B fetched -G Ninja -DGRAPHOPT_GIT_URL="file://$root" \
  -DGRAPHOPT_GIT_TAG="$(git -C "$root" rev-parse HEAD)"
grep -q '^CMAKE_BUILD_TYPE:STRING=$' fetched/CMakeCache.txt || fail "GraphOpt set the parent's build type"
if cmake --build fetched --target help | grep -E '_tests|graph-opt:'; then
  fail "GraphOpt gave its parent those targets"
fi
# With the checkout's flags, and its paths from build/ to the sources and the environment, ccache has every object.
clone=$work/fetched/_deps/graphopt-src
export CCACHE_BASEDIR=$clone
mkdir "$clone/build"
ln -s "$root/build/env" "$clone/build/env"
quietly cmake -S examples -B "$clone/build" -G Ninja -DGRAPHOPT_GIT_URL="file://$root" \
  -DFETCHCONTENT_SOURCE_DIR_GRAPHOPT="$clone" -DGRAPHOPT_WARNINGS_AS_ERRORS=ON -DCMAKE_BUILD_TYPE=Release \
  "-D$(grep '^CMAKE_CXX_FLAGS_RELEASE:' "$root/build/CMakeCache.txt")"
quietly nice cmake --build "$clone/build" --target embed
check_embedding "$clone/build/embed"

echo "test-install: ok"
