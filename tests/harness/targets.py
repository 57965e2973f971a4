"""The table of targets, and how a case runs on one."""

from dataclasses import dataclass

from tests.harness.compare import assert_matches
from tests.harness.compiler import run_onnxcc
from tests.harness.layout import read_tensors
from tests.harness.symbolic import make_symbolic


@dataclass(frozen=True)
class Target:
    """`name` is what `--on` takes.

    With symbolic shapes the model is compiled once, to `artifact` with `options`, and that file
    runs at each size; a target without one runs the model with `--dynamic`. The default run takes
    one in `thin` of ONNX's own cases, and `--full` all of them.
    """

    name: str
    artifact: str | None = None
    options: tuple[str, ...] = ()
    thin: int = 1


TARGETS = [
    Target("ref"),
    Target("native", artifact="model.so"),
]
SHAPES = ["fixed", "symbolic"]


@dataclass(frozen=True)
class Setting:
    """One of the ways in which every case runs."""

    target: Target
    shapes: str

    @property
    def name(self):
        return f"{self.target.name}-{self.shapes}"


SETTINGS = [Setting(target, shapes) for target in TARGETS for shapes in SHAPES]


def prepare(case, setting, options, scratch):
    """The case as this setting runs it, and the arguments of `onnxcc run` that name its model."""
    target = setting.target
    if setting.shapes == "fixed":
        return case, [case.model, "--on", target.name, *options]
    case = make_symbolic(case, scratch / "symbolic")
    if target.artifact is None:
        return case, [case.model, "--on", target.name, "--dynamic", *options]
    run_onnxcc(case.model, "-o", scratch / target.artifact, *target.options, *options)
    return case, [scratch / target.artifact]


def run_case(case, setting, scratch, options=()):
    """Check every data set of a case. Raises RefusedError if onnxcc declines it."""
    __tracebackhide__ = True
    case, model = prepare(case, setting, options, scratch)
    for number, data in enumerate(case.data_sets):
        results = scratch / f"results_{number}"
        results.mkdir()
        arguments = ["run", *model, "--data", data, "--output-dir", results, "--format", "pb"]
        command = " ".join(run_onnxcc(*arguments).args)
        got, want = read_tensors(results, "output"), read_tensors(data, "output")
        tolerance = case.later_tolerance if number and case.later_tolerance else case.tolerance
        assert_matches(got, want, tolerance, command)
