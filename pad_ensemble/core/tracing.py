"""NumPy code, run on `Traced` arrays, writes itself down as an ONNX graph. So a rule need not be stated twice.

A traced array carries an example, which gives it its type and shape. Its values are not known, so code that branches
on them fails here instead of giving a wrong graph.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partialmethod
from typing import Any, NoReturn

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

OPSET, PRODUCER = 18, "pad-ensemble"
ENDLESS = 2**62
# A traced array, or anything that NumPy takes for an array. Code that is traced is typed as if it were NumPy's.
Value = Any
# A name stands for a length that varies.
Shape = Sequence[int | str]


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, example: NDArray[Any], shape: Shape) -> Value:
        self._inputs.append(_declared(name, example.dtype, shape))
        return Traced(self, name, example)

    def op(self, operator: str, *inputs: Value, like: Value = None, **attributes: Any) -> Value:
        """Any operator of ONNX. Its result has the type and shape of `like`, or else of its first input."""
        names, name = [self.name_of(each) for each in inputs], f"{operator}_{len(self.nodes)}"
        outputs = [name, f"{name}_places"] if operator == "TopK" else [name]
        self.nodes.append(helper.make_node(operator, names, outputs, name, **attributes))
        return Traced(self, name, np.asarray(_example(inputs[0] if like is None else like)))

    def name_of(self, value: Value) -> str:
        if isinstance(value, Traced):
            return value.name
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"constant_{len(self.weights)}"))
        return self.weights[-1].name

    def model(self, outputs: Mapping[str, tuple[Value, Shape]], opset: int = OPSET) -> onnx.ModelProto:
        ends = [helper.make_node("Identity", [self.name_of(value)], [name]) for name, (value, _) in outputs.items()]
        declared = [_declared(name, value.dtype, shape) for name, (value, shape) in outputs.items()]
        graph = helper.make_graph([*self.nodes, *ends], PRODUCER, self._inputs, declared, self.weights)
        return helper.make_model_gen_version(
            graph, opset_imports=[helper.make_opsetid("", opset)], producer_name=PRODUCER
        )


class Traced(NDArrayOperatorsMixin):
    def __init__(self, graph: Graph, name: str, example: NDArray[Any]) -> None:
        self.traced_into, self.name, self.example = graph, name, example
        self.dtype, self.shape, self.ndim, self.op = example.dtype, example.shape, example.ndim, graph.op

    def __bool__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("it needs the values of an array, and a graph has only operators")

    __array__ = __bool__

    def __len__(self) -> int:
        return len(self.example)

    def __iter__(self) -> Iterator[Value]:
        return (self[place] for place in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Value, **options: Any) -> Value:
        if method != "__call__" or options or ufunc not in OPERATORS | COMPOSED:
            return NotImplemented
        if ufunc in COMPOSED:
            return COMPOSED[ufunc](*inputs)
        with np.errstate(all="ignore"):
            result = ufunc(*(examples := _example(inputs)))
        dtype = np.result_type(*examples) if result.dtype == bool else result.dtype
        return self.op(OPERATORS[ufunc], *(_as(each, dtype) for each in inputs), like=result)

    def __array_function__(self, function: Any, _: object, inputs: Sequence[Value], options: dict[str, Any]) -> Value:
        return FUNCTIONS[function](self.traced_into, *inputs, **options) if function in FUNCTIONS else NotImplemented

    def __getitem__(self, index: Value) -> Value:
        """Each part of the index is taken on its own axis: None, a slice, or places."""
        result, axis = self, 0
        for part in index if isinstance(index, tuple) else (index,):
            like = result.example[(slice(None),) * axis + (_example(part),)]
            if part is None:
                result = self.op("Unsqueeze", result, [axis], like=like)
            elif not isinstance(part, slice):
                result = self.op("Gather", result, part, axis=axis, like=like)
            elif any(end is not None for end in (part.start, part.stop, part.step)):
                result = self.op("Slice", result, *_bounds(part, axis), like=like)
            axis += 1 if part is None or isinstance(part, slice) else np.ndim(_example(part))
        return result

    def __setitem__(self, index: Value, value: Value) -> None:
        chosen = np.zeros(self.shape, dtype=bool)
        chosen[index] = True
        self.name = _where(self.traced_into, chosen, value, self).name

    def astype(self, dtype: DTypeLike) -> Value:
        if self.dtype == dtype:
            return self
        return self.op("Cast", self, to=_onnx_type(dtype), like=np.nan_to_num(self.example).astype(dtype))

    def clip(self, min: Value = None, max: Value = None) -> Value:
        raised: Value = self if min is None else np.maximum(self, min)
        return raised if max is None else np.minimum(raised, max)

    def reshape(self, *shape: int) -> Value:
        return self.op("Reshape", self, np.array(shape, np.int64), like=self.example.reshape(shape))

    def transpose(self, *axes: int) -> Value:
        return self.op("Transpose", self, perm=axes, like=self.example.transpose(axes))

    @property
    def T(self) -> Value:
        return self.transpose(1, 0)

    def length(self, axis: int = 0) -> Value:
        """As it is when the graph runs. `len` and `shape` are the example's."""
        return self.op("Shape", self, like=np.array(self.shape))[axis]

    def _reduced(self, operator: str, function: Callable[..., Any], axis: int | None = None) -> Value:
        if self.dtype == bool:
            return self.astype(np.int32)._reduced(operator, function, axis).astype(bool)
        axes = [] if axis is None else [[axis]]
        return self.op(operator, self, *axes, keepdims=0, like=function(self.example, axis).astype(self.dtype))

    min = all = partialmethod(_reduced, "ReduceMin", np.min)
    max = any = partialmethod(_reduced, "ReduceMax", np.max)
    sum = partialmethod(_reduced, "ReduceSum", np.sum)
    mean = partialmethod(_reduced, "ReduceMean", np.mean)


def places(count: Value) -> Value:
    """`np.arange`, which NumPy does not hand over."""
    if not isinstance(count, Traced):
        return np.arange(count)
    return count.op("Range", 0, count, 1, like=np.arange(count.example.item()))


def _example(value: Value) -> Any:
    if isinstance(value, slice):
        return slice(*_example((value.start, value.stop, value.step)))
    if isinstance(value, list | tuple):
        return [_example(each) for each in value]
    return value.example if isinstance(value, Traced) else value


def _as(value: Value, dtype: DTypeLike) -> Value:
    return value.astype(dtype) if isinstance(value, Traced) else np.asarray(value, dtype)


def _onnx_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _declared(name: str, dtype: DTypeLike, shape: Shape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _onnx_type(dtype), list(shape))


def _bounds(part: slice, axis: int) -> list[Value]:
    step = 1 if part.step is None else part.step
    first, last = (-1, -ENDLESS) if _example(step) < 0 else (0, ENDLESS)
    start, stop = first if part.start is None else part.start, last if part.stop is None else part.stop
    return [_as(each, np.int64)[None] for each in (start, stop, axis, step)]


def _where(graph: Graph, condition: Value, yes: Value, no: Value) -> Value:
    like = np.where(*_example((condition, yes, no)))
    return graph.op("Where", condition, _as(yes, like.dtype), _as(no, like.dtype), like=like)


def _select(graph: Graph, conditions: Sequence[Value], choices: Sequence[Value], default: Value = 0) -> Value:
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        default = _where(graph, condition, choice, default)
    return default


def _concatenate(graph: Graph, arrays: Sequence[Value], axis: int = 0) -> Value:
    like = np.concatenate(_example(arrays), axis)
    return graph.op("Concat", *(_as(each, like.dtype) for each in arrays), axis=axis, like=like)


def _stack(graph: Graph, arrays: Sequence[Value], axis: int = 0) -> Value:
    return _concatenate(graph, [each[(slice(None),) * axis + (None,)] for each in arrays], axis)


def _sort(graph: Graph, values: Traced, axis: int = -1) -> Value:
    return graph.op("TopK", values, values.length(axis)[None], axis=axis, largest=0)


def _interp(_: Graph, values: Value, knots: Sequence[float], heights: Sequence[float]) -> Value:
    passed = ((values[:, None] - np.array(knots[:-1])) / np.diff(knots)).clip(0, 1)
    return heights[0] + (passed * np.diff(heights)).sum(axis=1)


def _arctan(values: Traced) -> Value:
    """onnxruntime has it for single precision alone."""
    return values.op("Atan", values.astype(np.float32)).astype(values.dtype)


def _arcsinh(values: Value) -> Value:
    return np.sign(values) * np.log(abs(values) + np.sqrt(values * values + 1))


def _floor_divide(dividend: Value, divisor: Value) -> Value:
    """Of integers. ONNX's own division rounds towards zero."""
    whole = dividend - dividend % divisor
    return whole.op("Div", whole, _as(divisor, whole.dtype), like=np.floor_divide(*_example((whole, divisor))))


OPERATORS: dict[np.ufunc, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.remainder: "Mod",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.sign: "Sign",
    np.floor: "Floor",
    np.rint: "Round",
    np.exp: "Exp",
    np.log: "Log",
    np.sqrt: "Sqrt",
    np.sin: "Sin",
    np.matmul: "MatMul",
    np.minimum: "Min",
    np.maximum: "Max",
    np.equal: "Equal",
    np.less: "Less",
    np.greater: "Greater",
    np.less_equal: "LessOrEqual",
    np.greater_equal: "GreaterOrEqual",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
    np.invert: "Not",
}
COMPOSED: dict[np.ufunc, Callable[..., Value]] = {
    np.log1p: lambda values: np.log(1 + values),
    np.square: lambda values: values * values,
    np.arctan: _arctan,
    np.arcsinh: _arcsinh,
    np.floor_divide: _floor_divide,
}
FUNCTIONS: dict[object, Callable[..., Value]] = {
    np.where: _where,
    np.select: _select,
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.sort: _sort,
    np.interp: _interp,
}
