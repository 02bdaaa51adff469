# The versions that the exporters are known to work with.
channels: [conda-forge, nodefaults]
dependencies:
  - python 3.12.*
  - pytorch 2.10.* cpu*
  - torchvision 0.25.* cpu*
  - transformers 5.17.*
  - timm 1.0.*
  - onnx 1.21.*
  - onnxscript 0.5.*
  - onnxruntime * *cpu*
  - scikit-learn 1.*
