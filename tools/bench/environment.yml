# What `./dev bench` needs. ONNX Runtime is its makers' own build, the one that most of its users run.
# CLBlast is the peer of the OpenCL backend.
channels: [conda-forge, nodefaults]
dependencies:
  - python 3.11.*
  - clblast
  - pip
  - pip:
      - onnx==1.22.*
      - onnxruntime
