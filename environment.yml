# What building, testing and running need. `./dev` installs it into build/env.
channels: [conda-forge, nodefaults]
dependencies:
  - gxx 15.*
  # The oldest C library that the wheel and the archive run on.
  - sysroot_linux-64 2.28.*
  - cmake >=3.28
  - ninja
  - ccache
  - libprotobuf
  - libabseil
  - libboost-headers >=1.83
  - onednn 3.13.* threadpool*
  - libhwy
  - tbb-devel >=2022.3
  - re2
  - xbyak
  - ocl-icd
  - ocl-icd-system
  - opencl-headers
  - pocl-cpu
  - catch2 3.*
  - cli11
  - nlohmann_json
  - miniz
  # Only its mpirun is used, and its library is loaded when that has started the program.
  - openmpi 5.*
  - libz3
  - python 3.12.*
  - pip
  - pip:
      # The build compiles the C++ sources in this package; see ir/onnx/library.
      - onnx==1.24.*
      - onnxruntime==1.32.*
      - pillow
      - nanobind==3.1.*
      - pytest
