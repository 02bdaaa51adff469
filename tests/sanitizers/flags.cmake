# The flags of a build with Clang and GRAPHOPT_SANITIZER, which is `address` (with undefined behaviour) or `thread`.
set(sanitizers ${GRAPHOPT_SANITIZER})
if(GRAPHOPT_SANITIZER STREQUAL address)
  string(APPEND sanitizers ,undefined)
endif()
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_compile_options(-fsanitize=${sanitizers} -gline-tables-only -fno-omit-frame-pointer
  "SHELL:-include ${CMAKE_CURRENT_LIST_DIR}/prelude.h"
  # The libraries come from GCC, which names constrained templates as Clang 17 does.
  -fclang-abi-compat=17
  # Loops with checks in them cannot be vectorized as their pragmas ask.
  -Wno-pass-failed)
add_link_options(-fsanitize=${sanitizers} -fuse-ld=lld)

function(graphopt_sanitize target)
  # Coverage guides libFuzzer. In the inner loops of the backends it would only slow everything down.
  if(GRAPHOPT_SANITIZER STREQUAL address AND target MATCHES "^graphopt_(ir|passes|lowering)$|_fuzzer$")
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
  # This check reads the bytes before a function that is called, and generated code starts a page.
  set_property(SOURCE onednn/elementwise/computation.cc onednn/elementwise/epilogue.cc
    APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=function)
endfunction()
