# What recipes.py runs in; the scripts install it into .cache/converters. It is apart from
# tests/pretrained/environment.yml because optimum-onnx needs transformers 4.
# PyTorch comes from conda-forge, since its wheels on PyPI bring gigabytes of CUDA.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch=2.13.0=cpu*
  - torchvision=0.28.0=cpu*
  - pip
  - pip:
      - diffusers==0.39.0
      - lightgbm==4.7.0
      - onnx==1.22.0
      - onnxmltools==1.16.0
      - onnxruntime==1.32.0
      - onnxruntime-genai==0.11.4
      - onnxscript==0.7.2
      - optimum-onnx==0.1.0
      - scikit-learn==1.9.1
      - skl2onnx==1.20.0
      - transformers==4.57.6
