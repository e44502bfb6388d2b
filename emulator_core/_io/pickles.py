"""Reading other people's pickles of arrays without running code from them."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from emulator_core.errors import InputError

MAX_BYTES = 2**28


class _PlainArray:
    """Stands in for an array while it is unpickled, so that NumPy never acts on foreign state."""

    def __init__(self, *_: object) -> None:
        self.value = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, fortran, data = state[-4:]
        self.value = _from_buffer(data, dtype, shape, "F" if fortran else "C")

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: object = None) -> object:
        return np.array(self.value, dtype)


class _PlainType:
    """Stands in for a dtype, of which only numbers, text and the byte order are kept."""

    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(str(code))
        if self.dtype.kind not in "biufUS":
            raise InputError(f"it holds arrays of {self.dtype}, and only numbers and text are read")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _PlainList(list[Any]):
    """Stands in for TensorFlow's ListWrapper."""


def _from_buffer(data: bytes, kind: _PlainType, shape: Any = (), order: Any = "C", *_: Any) -> Any:
    return np.frombuffer(data, kind.dtype).reshape(shape, order=order)


def _jax_array(make: Any, arguments: Any, state: Any, _: Any) -> _PlainArray:
    array = _PlainArray()
    array.__setstate__(state)
    return array


_NUMPY = {
    ("multiarray", "_reconstruct"): _PlainArray,
    ("multiarray", "scalar"): lambda kind, data: _from_buffer(data, kind)[()],
    ("numeric", "_frombuffer"): _from_buffer,
}
_ALLOWED = {
    **{(f"numpy.{core}.{m}", x): f for core in ("core", "_core") for (m, x), f in _NUMPY.items()},
    ("numpy", "ndarray"): _PlainArray,
    ("numpy", "dtype"): _PlainType,
    ("_codecs", "encode"): lambda text, _: text.encode("latin1"),
    ("collections", "OrderedDict"): OrderedDict,
    ("jax._src.array", "_reconstruct_array"): _jax_array,
    ("tensorflow.python.trackable.data_structures", "ListWrapper"): _PlainList,
    ("tensorflow.python.training.tracking.data_structures", "ListWrapper"): _PlainList,
    ("tensorflow.python.framework.ops", "convert_to_tensor"): lambda value, *_: value,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        if (module, name) not in _ALLOWED:
            raise InputError(f"it refers to {module}.{name}, which is not on the allow-list")
        return _ALLOWED[module, name]


def read_limited(path: Path | zipfile.Path) -> bytes:
    """The content of a file that is not larger than `MAX_BYTES`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or 'no such file'}") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES} bytes")
    return content


@contextmanager
def read_pickle(path: Path | zipfile.Path, kind: str) -> Iterator[Any]:
    """Give a pickle's content, with arrays that `np.asarray` unwraps; failures are blamed on it."""
    content = read_limited(path)
    try:
        yield _Unpickler(BytesIO(content)).load()
    except KeyError as error:
        raise InputError(f"Cannot read {path} as {kind}: it lacks {error}") from error
    except Exception as error:  # A damaged pickle can raise almost anything.
        raise InputError(f"Cannot read {path} as {kind}: {error}") from error
