# What `./dev lint` and `./dev format` need. It is apart from the build's so that the two never compete for one LLVM.
channels: [conda-forge, nodefaults]
dependencies:
  - clang-tools 22.*
  - clang 22.*  # For the built-in headers that clang-tidy reads.
  - ruff 0.16.*
  - python 3.12.*  # As in the build's environment, whose packages mypy reads.
  - pip
  - pip:
      - mypy==2.3.*
