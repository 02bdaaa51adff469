# What `./dev test-aarch64` needs beside the ordinary build, whose headers it uses.
channels: [conda-forge, nodefaults]
dependencies:
  - gxx_impl_linux-aarch64 15.*
  - sysroot_linux-aarch64 2.28.*
  - qemu-execve-aarch64
