# What `./dev package` needs beside the build's environment.
channels: [conda-forge, nodefaults]
dependencies:
  - patchelf
  - python >=3.11
