"""Makes operators and NumPy's functions compare a column in one way.

Python would compare identities, and NumPy would compare bytes with text. Both give False with no error.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .base import BaseColumn

Comparison: TypeAlias = Callable[[Any, Any], Any]

# Each with the comparison of the same operands in the other order.
_COMPARISONS: dict[Any, tuple[Comparison, Comparison]] = {
    np.equal: (operator.eq, operator.eq),
    np.not_equal: (operator.ne, operator.ne),
    np.less: (operator.lt, operator.gt),
    np.less_equal: (operator.le, operator.ge),
    np.greater: (operator.gt, operator.lt),
    np.greater_equal: (operator.ge, operator.le),
}


class ComparedColumn(BaseColumn):
    __slots__ = ()

    def _compare(self, compare: Comparison, other: Any) -> Any:
        raise NotImplementedError

    def _is_in(self, candidates: Any, invert: bool) -> Any:
        raise NotImplementedError

    def __eq__(self, other: object) -> Any:
        return self._compare(operator.eq, other)

    def __ne__(self, other: object) -> Any:
        return self._compare(operator.ne, other)

    def __lt__(self, other: object) -> Any:
        return self._compare(operator.lt, other)

    def __le__(self, other: object) -> Any:
        return self._compare(operator.le, other)

    def __gt__(self, other: object) -> Any:
        return self._compare(operator.gt, other)

    def __ge__(self, other: object) -> Any:
        return self._compare(operator.ge, other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc in _COMPARISONS and method == "__call__" and not options:
            (compare, mirrored), (left, right) = _COMPARISONS[ufunc], inputs
            return self._compare(compare, right) if left is self else self._compare(mirrored, left)
        if any(isinstance(each, BaseColumn) for each in (*options.get("out", ()), options.get("where"))):
            return NotImplemented
        arrays = (np.asarray(each) if isinstance(each, BaseColumn) else each for each in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.isin:
            element, candidates, invert = _isin_arguments(*arguments, **options)
            if isinstance(element, ComparedColumn):
                return element._is_in(candidates, invert)
        # An array's own method runs the function as if no argument overrode it.
        return np.empty(0).__array_function__(function, (np.ndarray,), arguments, options)


def _isin_arguments(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> tuple[Any, Any, bool]:
    return (
        element,
        list(test_elements) if isinstance(test_elements, set | frozenset) else test_elements,
        invert,
    )
