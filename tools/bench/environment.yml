# What `./dev bench` needs. ONNX Runtime is its makers' own build, the one that most of its users run.
channels: [conda-forge, nodefaults]
dependencies:
  - python 3.11.*
  - pip
  - pip:
      - onnx==1.22.*
      - onnxruntime
