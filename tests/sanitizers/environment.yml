# The compiler of `./dev sanitize` and `./dev fuzz`. The libraries are those of the ordinary build.
channels: [conda-forge, nodefaults]
dependencies:
  - clangxx 22.*
  - compiler-rt 22.*
  - llvm-tools 22.*  # For the names in stack traces.
  - lld 22.*
