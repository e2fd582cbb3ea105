"""Arithmetic, comparisons and reductions. Each is a NumPy function, with TensorFlow's dtypes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._tensor import DType, Tensor, aligned, as_dtype, tensor, true_divide


def _unary(function: Callable[[Any], Any], result: str) -> Callable[..., Tensor]:
    def operation(x: Any, name: str | None = None) -> Tensor:
        with np.errstate(all="ignore"):
            return tensor(function(np.asarray(tensor(x))))

    operation.__doc__ = f"For each element, {result}."
    return operation


def _binary(function: Callable[[Any, Any], Any], result: str) -> Callable[..., Tensor]:
    def operation(x: Any, y: Any, name: str | None = None) -> Tensor:
        with np.errstate(all="ignore"):
            return tensor(np.asarray(function(*aligned(x, y))))

    operation.__doc__ = f"For each pair of elements, {result}."
    return operation


def _reduction(function: Callable[..., Any], result: str) -> Callable[..., Tensor]:
    def operation(
        input_tensor: Any,
        axis: Any = None,
        keepdims: bool | None = False,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        values, axis = np.asarray(tensor(input_tensor)), reduction_indices if axis is None else axis
        axes = None if axis is None else tuple(np.ravel(axis).tolist())
        with np.errstate(all="ignore"):
            return tensor(
                np.asarray(function(values, axis=axes, keepdims=bool(keepdims or keep_dims)), values.dtype)
            )

    operation.__doc__ = f"The {result} along `axis`, or of all the elements. It has the input's dtype."
    return operation


def _extreme(function: Callable[..., Any], is_max: bool) -> Callable[..., Any]:
    """TensorFlow gives the identity of the operation for no elements, where NumPy raises."""

    def reduce(values: Any, **options: Any) -> Any:
        dtype = as_dtype(values.dtype)
        low, high = (dtype.min, dtype.max) if dtype.is_integer else (-np.inf, np.inf)
        return function(values, initial=low if is_max else high, **options)

    return reduce


def _mean(values: Any, **options: Any) -> Any:
    total = values.sum(dtype=np.int64 if values.dtype.kind in "iu" else np.float64, **options)
    count = values.size // max(total.size, 1)
    return np.sign(total) * (np.abs(total) // count) if values.dtype.kind in "iu" else total / count


def _rounded(values: Any) -> Any:
    return values if values.dtype.kind in "iu" else np.rint(values)


abs = _unary(np.abs, "its magnitude")
negative = _unary(np.negative, "its negative")
sign = _unary(np.sign, "-1, 0 or 1")
square = _unary(np.square, "its square")
sqrt = _unary(np.sqrt, "its square root")
rsqrt = _unary(lambda x: np.reciprocal(np.sqrt(x)), "1 over its square root")
exp = _unary(np.exp, "e to its power")
log = _unary(np.log, "its natural logarithm")
log1p = _unary(np.log1p, "the natural logarithm of 1 more")
sin = _unary(np.sin, "its sine")
cos = _unary(np.cos, "its cosine")
tanh = _unary(np.tanh, "its hyperbolic tangent")
sigmoid = _unary(lambda x: np.reciprocal(np.exp(-x) + x.dtype.type(1)), "the logistic function")
floor = _unary(np.floor, "the next whole number down")
ceil = _unary(np.ceil, "the next whole number up")
round = _unary(_rounded, "the nearest whole number, or the even one in a tie")
is_nan = _unary(np.isnan, "whether it is NaN")
is_inf = _unary(np.isinf, "whether it is infinite")
is_finite = _unary(np.isfinite, "whether it is finite")
logical_not = _unary(np.logical_not, "its negation")

add = _binary(np.add, "their sum")
subtract = _binary(np.subtract, "their difference")
multiply = _binary(np.multiply, "their product")
divide = truediv = _binary(true_divide, "their quotient, as a float")
divide_no_nan = _binary(
    lambda x, y: np.where(y == 0, np.zeros_like(x), x / y), "their quotient, or 0 for a divisor of 0"
)
floordiv = _binary(np.floor_divide, "their quotient, rounded down")
floormod = mod = _binary(np.mod, "the remainder of `floordiv`")
pow = _binary(np.power, "the first to the power of the second")
maximum = _binary(np.maximum, "the greater")
minimum = _binary(np.minimum, "the lesser")
equal = _binary(np.equal, "whether they are equal")
not_equal = _binary(np.not_equal, "whether they differ")
less = _binary(np.less, "whether `x < y`")
less_equal = _binary(np.less_equal, "whether `x <= y`")
greater = _binary(np.greater, "whether `x > y`")
greater_equal = _binary(np.greater_equal, "whether `x >= y`")
logical_and = _binary(np.logical_and, "whether both are true")
logical_or = _binary(np.logical_or, "whether either is true")

reduce_sum = _reduction(np.sum, "sum")
reduce_prod = _reduction(np.prod, "product")
reduce_mean = _reduction(_mean, "mean")
reduce_std = _reduction(np.std, "standard deviation")
reduce_variance = _reduction(np.var, "variance")
reduce_max = _reduction(_extreme(np.max, True), "maximum")
reduce_min = _reduction(_extreme(np.min, False), "minimum")
reduce_all = _reduction(np.all, "logical and")
reduce_any = _reduction(np.any, "logical or")


def argmax(input: Any, axis: Any = None, output_type: Any = DType.int64, name: str | None = None) -> Tensor:
    """The place of the greatest element along `axis`, which is 0 by default."""
    return tensor(np.asarray(np.asarray(tensor(input)).argmax(int(axis or 0)), as_dtype(output_type).dtype))


def argmin(input: Any, axis: Any = None, output_type: Any = DType.int64, name: str | None = None) -> Tensor:
    """The place of the least element along `axis`, which is 0 by default."""
    return tensor(np.asarray(np.asarray(tensor(input)).argmin(int(axis or 0)), as_dtype(output_type).dtype))


def count_nonzero(
    input: Any, axis: Any = None, keepdims: bool = False, dtype: Any = DType.int64, name: str | None = None
) -> Tensor:
    """The number of elements along `axis` that are not zero or empty."""
    return reduce_sum(tensor(input).astype(bool).astype(as_dtype(dtype).dtype), axis, keepdims)


def cumsum(
    x: Any, axis: int = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """The running sum along `axis`. With `exclusive`, an element is not part of its own sum."""
    values = np.moveaxis(np.asarray(tensor(x)), axis, 0)[:: -1 if reverse else 1]
    sums = np.cumsum(values, 0, values.dtype)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return tensor(np.moveaxis(sums[:: -1 if reverse else 1], 0, axis))


def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Tensor:
    """Limits each element to a range."""
    return maximum(minimum(tensor(t), clip_value_max), clip_value_min)


def matmul(
    a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False, name: str | None = None
) -> Tensor:
    """The product of matrices, which are the last two dimensions."""
    a, b = aligned(a, b)
    return tensor((a.swapaxes(-1, -2) if transpose_a else a) @ (b.swapaxes(-1, -2) if transpose_b else b))
