# What building, testing and running need. `./dev` installs it into build/env.
channels: [conda-forge, nodefaults]
dependencies:
  - gxx 15.*
  - cmake >=3.28
  - ninja
  - ccache
  - libonnx 1.22.*
  - libprotobuf
  - libabseil
  - libboost-headers >=1.83
  - onednn 3.13.* omp*
  - libhwy
  - xbyak
  - ocl-icd
  - ocl-icd-system
  - opencl-headers
  - pocl-cpu
  - catch2 3.*
  - cli11
  - nlohmann_json
  - python >=3.11
  - onnx 1.22.*
  - onnxruntime * *cpu*
