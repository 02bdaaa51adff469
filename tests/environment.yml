# The last release of ONNX that ships its backend tests as files, with those of older opsets and from PyTorch.
channels: [conda-forge, nodefaults]
dependencies:
  - onnx 1.22.*
