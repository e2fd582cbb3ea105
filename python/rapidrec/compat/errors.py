"""`tf.errors`, as the exceptions that rapidrec and Python raise."""

from .._util.errors import CorruptRecordError as DataLossError
from .._util.errors import Error as _Error
from .._util.errors import SchemaError as InvalidArgumentError
from ._advice import module_getattr as _module_getattr
from ._dataset import OutOfRangeError

NotFoundError, AlreadyExistsError, PermissionDeniedError = FileNotFoundError, FileExistsError, PermissionError
# These are only for `except`, which takes a tuple.
OpError = (_Error, OSError)
FailedPreconditionError = (IsADirectoryError, NotADirectoryError)

__all__ = [
    "AlreadyExistsError", "DataLossError", "FailedPreconditionError", "InvalidArgumentError",
    "NotFoundError", "OpError", "OutOfRangeError", "PermissionDeniedError",
]  # fmt: skip
__getattr__ = _module_getattr("tf.errors", __all__)
