# Python for Windows, which runs under Wine.
channels:
  - conda-forge
dependencies:
  - python=3.11
