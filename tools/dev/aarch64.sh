# shellcheck shell=bash
# `./dev test-aarch64`, which sources this file after environments.sh.

# This needs no library for aarch64: the sources are compiled against the headers of the ordinary build, and only the
# vector kernels are linked and run.
test_aarch64() {
  ensure_environment env "$root/environment.yml"
  ensure_environment aarch64-env "$root/tests/simd/environment.yml"
  local tools=$root/build/aarch64-env folder=$root/build/aarch64 jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
  local compiler=$tools/bin/aarch64-conda-linux-gnu-g++
  export PATH=$root/build/env/bin:$PATH CMAKE_PREFIX_PATH=$root/build/env

  cmake -S "$root/tests/simd" -B "$folder/simd" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER="$compiler" >/dev/null
  cmake --build "$folder/simd" --parallel "$jobs" -- -k 0
  "$tools/bin/qemu-execve-aarch64" "$folder/simd/simd_tests"

  cmake -S "$root" -B "$folder/all" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER="$compiler" \
    -DCMAKE_CXX_LINKER_LAUNCHER=true -DCMAKE_LINK_DEPENDS_USE_LINKER=OFF -DCMAKE_CXX_FLAGS="-isystem $root/build/env/include" \
    -DGRAPHOPT_WARNINGS_AS_ERRORS=ON -DGRAPHOPT_BUILD_PYTHON=ON -DGRAPHOPT_BUILD_TESTS=OFF -DGRAPHOPT_INSTALL=OFF >/dev/null
  cmake --build "$folder/all" --parallel "$jobs" -- -k 0
  echo "Every source compiles for aarch64."
}
