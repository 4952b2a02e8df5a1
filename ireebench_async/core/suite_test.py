"""A test from one of IREE's own suites: what its file states, and how it came out."""

from typing import Literal

from msgspec import Struct

Family = Literal["torch_models", "sharktank_models", "torch_ops", "onnx_ops", "onnx_models"]
Goal = Literal["time", "check", "compile"]
Statistic = Literal["minimum", "mean", "first"]  # of one launch's repetitions


class Golden(Struct, frozen=True, kw_only=True, omit_defaults=True):
    metric: str
    key: str  # where its file has it
    value: float | None = None  # in the metric's unit
    factor: float = 1.0  # the limit is the value times this
    statistic: Statistic | None = None  # for a time
    is_required: bool = False  # to have no value is a miss
    headroom: float = 1.0  # that the format gives a new value
    doubt: str | None = None  # why a miss would show nothing

    @property
    def limit(self) -> float | None:
        if self.value is None:
            return None
        return self.value * self.factor


class Formula(Struct, frozen=True):
    """An input: uniform values from 0 to 1, times `coeff`, plus `offset`."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    coeff: float = 1
    offset: float = 0


class Closeness(Struct, frozen=True):
    """The arguments of `numpy.allclose`."""

    rtol: float
    atol: float
    equal_nan: bool


class SuiteTest(Struct, frozen=True, kw_only=True, omit_defaults=True):
    family: Family
    file: str  # that has its goldens and its expectations
    goal: Goal
    compile_flags: tuple[str, ...] = ()  # all of them, with the target
    states_inputs: bool = True  # otherwise it is fed and checked as any model is
    goldens: tuple[Golden, ...] = ()
    is_judged: bool = True  # by those
    product: str | None = None  # the GPU that its golden time is from, such as mi325
    formulas: tuple[Formula, ...] = ()
    seed: int = 0  # of those
    closeness: Closeness | None = None  # without one, IREE's tool compares the outputs
    expected_failures: tuple[str, ...] = ()  # causes
    must_fail: bool = False
    skip: str | None = None
