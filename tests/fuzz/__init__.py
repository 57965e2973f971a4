"""Seeded random graphs, held to ONNX Runtime element by element. `python -m tests.fuzz` runs them.

manner.py     what the graphs of a batch share: the target, the CPU and the options
draft.py      a graph as it grows, and its data
moves.py      the steps of small graphs, over all operators
layers.py     the steps that are large enough for the tuned schedules
families.py   from a seed to a graph
truth.py      what each element of an output may be
batch.py      runs many graphs as one model, and finds those at fault
open_graphs.py  other graphs, whose shapes are open and whose labels lie
open_runs.py  runs one library of those at many sizes
schedules.py  counts the schedules that they reached
"""
