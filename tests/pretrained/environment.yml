# What export.py runs in; `scripts/test --full` installs it into .cache/exporters.
# PyTorch comes from conda-forge, since its wheels on PyPI bring gigabytes of CUDA.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch=2.13.0=cpu*
  - torchvision=0.28.0=cpu*
  - pip
  - pip:
      - onnx==1.24.0
      - onnxscript==0.7.2
      - timm==1.0.32
      - transformers==5.27.1
