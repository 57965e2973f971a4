"""The GPU kit: a folder that checks and times onnxcc on any GPU, with only Python and numpy.

pack.py writes it. The other modules travel in it, and run.py is their command:

    run.py, README.txt, onnxcc-*.whl
    peak, peak.json, peak.spv   peak.c and peak.comp, built
    models/NAME/                model.onnx, whose weights are made from recipe.json; expected.npz
    operators.zip               The stored suite, with index.json
"""
