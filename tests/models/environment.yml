# What `./dev test-models` needs to fetch and export its models and to check them.
channels: [conda-forge, nodefaults]
dependencies:
  - python 3.11.*
  - pip
  - pip:
      - huggingface-hub
      - onnx
      - onnxruntime
      - paddlepaddle==3.1.*
      - paddle2onnx==2.1.*
      - pillow
