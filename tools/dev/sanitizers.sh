# shellcheck shell=bash
# The tasks of `./dev` that build with Clang's sanitizers. It sources this file after environments.sh.

# build_sanitized address|thread [TARGET...]: builds into the folder of that name in build/.
build_sanitized() {
  ensure_environment env "$root/environment.yml"
  ensure_environment test-env "$root/tests/environment.yml"
  ensure_environment sanitize-env "$root/tests/sanitizers/environment.yml"
  export PATH=$root/build/env/bin:$PATH:$root/build/sanitize-env/bin CMAKE_PREFIX_PATH=$root/build/env
  cmake -S "$root" -B "$root/build/$1" -G Ninja --log-level=WARNING -DGRAPHOPT_SANITIZER="$1" \
    -DCMAKE_CXX_COMPILER="$root/build/sanitize-env/bin/clang++" \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE="-O1 -DNDEBUG" >/dev/null
  cmake --build "$root/build/$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" ${2:+--target "${@:2}"} -- -k 0

  local symbolizer=external_symbolizer_path=$root/build/sanitize-env/bin/llvm-symbolizer
  # A finding must not look like the exit status of bad input.
  export ASAN_OPTIONS=$symbolizer:exitcode=86:allocator_may_return_null=1:${ASAN_OPTIONS:-}
  export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1:exitcode=86:${UBSAN_OPTIONS:-}
  export TSAN_OPTIONS=$symbolizer:ignore_noninstrumented_modules=1:${TSAN_OPTIONS:-}
}

sanitize() {
  build_sanitized address
  ctest --test-dir "$root/build/address" --output-on-failure --no-tests=error "$@"
}

sanitize_threads() {
  build_sanitized thread lowering_tests
  # The sanitizer cannot see how oneTBB, which is installed ready built, orders its threads.
  "$root/build/thread/bin/lowering_tests" '[threads]~[pool]'
}

# fuzz READER [FLAG or FILE...]: what it has learnt, and each input that fails, stay in build/fuzz/READER.
fuzz() {
  local reader=${1:-} folder
  if [[ ! -f $root/tests/libfuzzer/${reader}_fuzzer.cc ]]; then
    echo "dev: name a reader to fuzz; see ./dev help" >&2
    return 2
  fi
  shift
  folder=$root/build/fuzz/$reader
  build_sanitized address "${reader}_fuzzer"
  [[ -d $folder/corpus ]] || python_in env tests.libfuzzer.seeds "$reader" "$folder/corpus"
  # Given files, libFuzzer runs just those.
  local corpus=("$folder/corpus")
  [[ $# == 0 || ${*: -1} == -* ]] || corpus=()
  "$root/build/address/bin/${reader}_fuzzer" -artifact_prefix="$folder/" -max_total_time=180 -max_len=16384 -timeout=30 \
    "$@" "${corpus[@]}"
}
