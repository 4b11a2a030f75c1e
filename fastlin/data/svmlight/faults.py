"""Words for the field at which the parser stopped."""

from __future__ import annotations

import codecs
import re

from fastlin._kernels.svmlight import Fault, Piece

MAX_INDEX = 2**31 - 1
_FIELD = re.compile(rb"[^ \t\r\n#]{0,60}")
_BINARY = re.compile(rb"[\x00-\x08]")


def past_n_features(index: int | str, n_features: int | None) -> str:
    return f"index {index} does not fit in n_features={n_features}"


def cause_of(piece: Piece, text: bytearray, n_features: int | None) -> str:
    if piece.fault == Fault.REPEAT:
        return f"index {piece.repeated_index} is repeated"
    match = _FIELD.match(text, piece.fault_offset)
    assert match is not None
    if match[0].startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or _BINARY.search(match[0]):
        return "found UTF-16 or binary data; save the file as UTF-8 or ASCII text, plain or as .gz, .bz2 or .xz"
    field = match[0].decode(errors="replace")
    if piece.fault == Fault.LABEL:
        return _label_cause(field)
    if piece.fault == Fault.OVERFLOW:
        return f"the value in {field!r} is too large for float32; use dtype=np.float64"
    if piece.fault == Fault.INDEX:
        return _index_cause(field.partition(":")[0], n_features)
    return _entry_cause(field)


def _label_cause(field: str) -> str:
    if "," in field or ";" in field:
        return f"the label {field!r} is not one number; CSV, lists of labels and decimal commas are not supported"
    if ":" in field:
        return f"the label is missing: the line starts with {field!r}"
    return f"the label {field!r} is not a number"


def _index_cause(index: str, n_features: int | None) -> str:
    if int(index) == 0:
        return "found index 0, but indices were to start at 1 (zero_based=False)"
    if int(index) > MAX_INDEX:
        return f"index {index} is past the limit of {MAX_INDEX}"
    return past_n_features(index, n_features)


def _entry_cause(field: str) -> str:
    index, colon, value = field.partition(":")
    if not colon:
        return f"expected index:value, found {field!r}; CSV and other plain tables are not svmlight"
    if index == "qid":
        return f"{field!r} must be a whole number and come straight after the label"
    if not (index.isascii() and index.isdigit()):
        return f"the index in {field!r} is not a whole number of 0 or more"
    if not value:
        return f"the value is missing in {field!r}"
    if ":" in value and value.partition(":")[0].isdigit():
        return f"{field!r} is a field:index:value triple (libffm), not index:value"
    if "," in value:
        return f"the value in {field!r} has a comma; use a decimal point, and spaces between entries"
    return f"the value in {field!r} is not a number"
