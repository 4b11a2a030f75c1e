"""A slow, obvious svmlight reader and random text to try it on, for the tests and for ci/fuzz_svmlight.py."""

import io
import math
import random
import re
import struct
from decimal import Context, Decimal

import numpy as np

from fastlin import load_svmlight

NUMBER = rb"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|nan|inf|infinity)"
SPLINTERS = [
    *(bytes([byte]) for byte in b" \t\r\n#:.,-+eE0159\x00\xff"),
    *(b"\r\n", b"qid:", b"nan", b"inf", b"\xef\xbb\xbf", b"2147483647", b"18446744073709551617", b"0" * 30, b"e400"),
]


class BadLine(Exception):
    pass


def read_slowly(text: bytes, dtype: type) -> list[tuple[float, dict[int, float]]]:
    rows = []
    for number, line in enumerate(text.splitlines(), 1):
        fields = re.findall(rb"[^ \t]+", line.removeprefix(b"\xef\xbb\xbf").partition(b"#")[0])
        if not fields:
            continue
        label, *fields = fields
        if not re.fullmatch(NUMBER, label, re.I):
            raise BadLine(number)
        if fields and re.fullmatch(rb"qid:\d+", fields[0], re.I):
            del fields[0]
        row = {}
        for field in fields:
            match = re.fullmatch(rb"(\d+):(" + NUMBER + rb")", field, re.I)
            if not match or int(match[1]) in row or int(match[1]) >= 2**31:
                raise BadLine(number)
            with np.errstate(over="ignore"):
                value = row[int(match[1])] = dtype(float(match[2]))
            if math.isinf(value) and not math.isinf(float(match[2])):
                raise BadLine(number)
        rows.append((float(label), dict(sorted(row.items()))))
    return rows


def assert_same_bits(actual: np.ndarray, expected: list) -> None:
    wanted = np.array(expected, actual.dtype)
    np.testing.assert_array_equal(actual, wanted)
    assert (np.signbit(actual) == np.signbit(wanted))[~np.isnan(wanted)].all()


def assert_reads_like_oracle(text: bytes, dtype: type = np.float64, n_jobs: int = 1) -> bool:
    """Both readers give the same rows, or blame the same line. Returns whether the text was valid."""
    try:
        rows = read_slowly(text, dtype)
    except BadLine as bad:
        try:
            load_svmlight(io.BytesIO(text), dtype=dtype, n_jobs=n_jobs)
        except ValueError as error:
            assert f", line {bad}: " in str(error), (error, bad)
            return False
        raise AssertionError(f"line {bad} was accepted") from None
    X, y = load_svmlight(io.BytesIO(text), dtype=dtype, n_jobs=n_jobs)
    indices = [index for _, row in rows for index in row]
    base = 0 if 0 in indices else 1
    assert X.dtype == dtype
    assert X.shape == (len(rows), max(indices, default=1) + 1 - base)
    assert X.indices.tolist() == [index - base for index in indices]
    assert X.indptr.tolist() == np.cumsum([0, *(len(row) for _, row in rows)]).tolist()
    assert_same_bits(X.data, [value for _, row in rows for value in row.values()])
    assert_same_bits(y, [label for label, _ in rows])
    return True


def random_number(rng: random.Random) -> str:
    """Everyday spellings, and those that are hard to round: any exponent, many digits, on or beside a tie."""
    kind = rng.randrange(6)
    if kind == 0:
        return rng.choice(["1", "0", "-0", "+1", ".5", "5.", "1E-3", "27"])
    if kind == 1:
        return f"{rng.gauss(0, 1) * 10 ** rng.randint(-8, 8):.{rng.randint(1, 22)}{rng.choice('efg')}}"
    if kind == 2:
        digits = "0" * rng.randrange(4) + str(rng.getrandbits(rng.randint(1, 90)))
        point = rng.randint(0, len(digits))
        return f"{digits[:point]}.{digits[point:]}e{rng.randint(-350, 320)}"
    value = struct.unpack("d", rng.randbytes(8))[0] if kind < 5 else rng.uniform(1, 2) * 2 ** rng.randint(45, 64)
    if kind == 3 or not math.isfinite(value):
        return repr(value)
    exact = Context(prec=1200)
    tie = exact.divide(exact.add(Decimal(value), Decimal(math.nextafter(value, 0))), 2)
    return f"{tie:.{rng.choice([15, 16, 17, 18, 19, 25, 800])}e}"


def random_text(rng: random.Random, n_lines: int) -> bytes:
    lines = []
    for _ in range(n_lines):
        indices = rng.sample(range(rng.choice([80, 70_000, 2**31])), rng.choice([0, 1, 3, 3, 8, 60]))
        if rng.random() < 0.7:
            indices.sort()
        spell = random_number if rng.random() < 0.5 else lambda rng: str(rng.randrange(12))
        fields = [spell(rng), *["qid:7"] * rng.randrange(2), *(f"{index}:{spell(rng)}" for index in indices)]
        line = rng.choice([" ", " ", "\t", "  "]).join(fields) if rng.random() < 0.9 else ""
        lines.append(line + rng.choice(["", "", " ", "# a:b é"]) + rng.choice(["\n", "\n", "\r\n", "\r"]))
    return "".join(lines).encode()


def mutated(rng: random.Random, text: bytes) -> bytes:
    for _ in range(rng.randrange(3)):
        at = rng.randint(0, len(text))
        splinter = rng.choice([b"", rng.randbytes(1), text[max(at - 9, 0) : at], *rng.sample(SPLINTERS, 3)])
        text = text[:at] + splinter + text[at + rng.choice([0, 0, 1, 5, len(text)]) :]
    return text
