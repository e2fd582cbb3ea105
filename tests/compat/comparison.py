"""Compares what TensorFlow and `rapidrec.compat` give."""

import numpy as np


def plain(value):
    """Types, shapes and values, in a form that compares."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [type(value).__name__, *map(plain, value)]
    if hasattr(value, "dense_shape"):
        return "sparse", plain([value.indices, value.values, value.dense_shape])
    if hasattr(value, "row_splits"):
        return "ragged", plain([value.row_splits, value.values])
    if hasattr(value, "numpy"):
        return "tensor", plain(value.numpy())
    if isinstance(value, np.ndarray | np.generic):
        return type(value).__name__, value.dtype.name, value.shape, value.tolist()
    return value


def assert_close(ours, theirs, tolerance=1e-6):
    """As `plain`, but numbers may differ by `tolerance`, relative or absolute."""
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = [ours[key] for key in theirs], list(theirs.values())
    if isinstance(theirs, list | tuple):
        assert type(ours) is type(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_close(*pair, tolerance)
    elif plain(ours) != plain(theirs):
        assert plain(ours)[0] == plain(theirs)[0] == "tensor" and plain(ours)[1][:3] == plain(theirs)[1][:3]
        assert theirs.dtype.is_floating or tolerance >= 1
        np.testing.assert_allclose(ours.numpy() * 1.0, theirs.numpy() * 1.0, min(tolerance, 1e-4), tolerance)
