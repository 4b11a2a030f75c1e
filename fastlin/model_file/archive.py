"""A fitted estimator as one ZIP archive: a JSON description first, and then its arrays in NumPy's format."""

from __future__ import annotations

import io
import json
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np

import fastlin
from fastlin.model_file.values import NotSaved, decode, encode

VERSION = 1
DESCRIPTION = "fastlin.json"
ZIP_SIGNATURE, NAME_AT = b"PK\x03\x04", 30  # where a ZIP archive has its first member's name

Path = str | os.PathLike[str]


def save(model: Any, path: Path) -> None:
    """Write a fitted estimator to a file, without pickle. The file is replaced whole or not at all.

    A parameter that is code, such as a splitter or a scorer, is kept as its description only.

    Examples
    --------
    >>> import tempfile, fastlin
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(fastlin.LinearSVC().fit([[0.0], [1.0]], ["no", "yes"]), f"{folder}/model.fastlin")
    ...     load(f"{folder}/model.fastlin").predict([[2.0]]).tolist()
    ['yes']
    """
    from sklearn.utils.validation import check_is_fitted

    name = type(model).__name__
    if _estimator_named(name) is not type(model):
        raise TypeError(f"save takes one of fastlin's own estimators and then a path, not {type(model)}")
    check_is_fitted(model, "coef_")
    arrays: list[np.ndarray] = []
    description = {
        "version": VERSION,
        "written_by": fastlin.__version__,
        "estimator": name,
        "parameters": {key: _parameter(value, arrays) for key, value in model.get_params(deep=False).items()},
        "attributes": {key: encode(value, arrays) for key, value in vars(model).items() if _is_result(key)},
    }
    with _replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DESCRIPTION), json.dumps(description, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: Path) -> Any:
    """Read an estimator that `save` wrote. A ValueError names a file that is foreign, damaged or too new."""
    name = os.fspath(path)
    with open(path, "rb") as file:
        head = file.read(NAME_AT + len(DESCRIPTION))
        if not head:
            raise ValueError(f"{name} is empty, so it is not a fastlin model file")
        if not (ZIP_SIGNATURE.startswith(head[:4]) and DESCRIPTION.encode().startswith(head[NAME_AT:])):
            raise ValueError(f"{name} is not a fastlin model file")
        with _blaming(name):
            archive = zipfile.ZipFile(file if file.seekable() else io.BytesIO(head + file.read()))
            description = json.loads(archive.read(DESCRIPTION))
            version, kind = int(description["version"]), str(description.get("estimator"))
        if version > VERSION:
            raise ValueError(f"{name} has format version {version}, newer than this fastlin's {VERSION}: upgrade it")
        if (estimator := _estimator_named(kind)) is None:
            raise ValueError(f"{name} holds a {kind}, which this fastlin does not know: a newer one may")

        def array(number: int) -> np.ndarray:
            # Read whole, so that the checksum is tested before the array's header is believed.
            return np.lib.format.read_array(io.BytesIO(archive.read(f"{number}.npy")), allow_pickle=False)

        with _blaming(name):
            parameters = {key: decode(node, array) for key, node in description["parameters"].items()}
            results = {key: decode(node, array) for key, node in description["attributes"].items() if _is_result(key)}
            n_classes = len(results["classes_"])
            width = 1 if n_classes == 2 else n_classes
            if (results["coef_"].shape, results["intercept_"].shape) != ((width, results["n_features_in_"]), (width,)):
                raise ValueError("its weights do not suit its classes and columns")
    model = estimator()
    if unknown := sorted(parameters.keys() - model.get_params().keys()):
        raise ValueError(f"{name} has the parameters {unknown}, which this fastlin does not know: a newer one may")
    vars(model).update(parameters | results)
    return model


def _is_result(attribute: str) -> bool:
    return attribute.endswith("_") and not attribute.startswith("_")


def _estimator_named(name: str) -> Any:
    from fastlin.estimators.base import LinearClassifier

    found = getattr(fastlin, name) if name in fastlin.__all__ and name[0].isupper() else None
    return found if isinstance(found, type) and issubclass(found, LinearClassifier) else None


def _parameter(value: Any, arrays: list[np.ndarray]) -> Any:
    try:
        return encode(value, arrays)
    except TypeError:
        return encode(NotSaved(repr(value)), arrays)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # damage can surface as nearly any type
        raise ValueError(f"{name} is cut off or corrupt ({type(error).__name__}: {error})") from error


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path`, and its permissions, once it is complete and on disk."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe must not be replaced
        with open(path, "wb") as file, io.BytesIO() as buffer:
            yield buffer
            file.write(buffer.getvalue())
        return
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".fastlin-{secrets.token_hex(8)}")
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
