"""SvmlightFile.mapped: the in-memory rows, from a cache that leaves nothing behind."""

import errno
import io
import os
import random
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from svmlight_oracle import assert_same_bits, random_text, read_slowly

from fastlin import SvmlightFile
from fastlin.data.svmlight import spools, text as blocks

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and Linux's resource limits")


def held_in(folder):
    """The open files and memory maps that this process has in the folder."""
    files = [link for link in Path("/proc/self/fd").iterdir() if os.path.realpath(link).startswith(str(folder))]
    return files, [line for line in Path("/proc/self/maps").read_text().splitlines() if str(folder) in line]


@pytest.mark.parametrize("wide_indices", [False, True])
@pytest.mark.parametrize("zero_based", [False, True])
def test_mapped_rows_when_the_last_line_decides(zero_based, wide_indices, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "PIECE_BYTES", 64)
    monkeypatch.setattr(spools, "_STEP", 100)
    if wide_indices:
        monkeypatch.setattr(spools, "_INT32_MAX", 600)  # over the rows and columns, under the entries
    text = b"1 3:2 1:0.5 # a:b\n" * 500 + (b"2 0:4 9:1" if zero_based else b"2 9:1")
    expected = np.zeros((501, 10), np.float32)
    expected[:500, [1, 3]], expected[500, [0, 9]] = [0.5, 2], [4, 1]
    with SvmlightFile(io.BytesIO(text), dtype=np.float32, cache_dir=tmp_path).mapped(2) as parsed:
        X = parsed.X
        assert parsed.zero_based is zero_based and parsed.y.tolist() == [1] * 500 + [2]
        assert X.dtype == np.float32 and np.array_equal(X.toarray(), expected[:, 0 if zero_based else 1 :])
        assert X.indices.dtype == X.indptr.dtype == (np.int64 if wide_indices else np.int32)
        assert not any(array.flags.writeable or array.flags.owndata for array in (X.data, X.indices, X.indptr))


def test_mapped_rows_match_the_oracle(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "PIECE_BYTES", 256)
    text = random_text(random.Random(0), 300)
    rows = read_slowly(text, np.float64)
    with SvmlightFile(io.BytesIO(text), zero_based=True, cache_dir=tmp_path).mapped(3) as parsed:
        assert parsed.X.indices.tolist() == [index for _, row in rows for index in row]
        assert np.diff(parsed.X.indptr).tolist() == [len(row) for _, row in rows]
        assert_same_bits(parsed.X.data, [value for _, row in rows for value in row.values()])


def test_labels_alone_and_a_spent_stream():
    file = SvmlightFile(io.BytesIO(b"1\n2\n"))
    with file.mapped() as parsed:
        assert parsed.X.toarray().tolist() == [[0], [0]]
    with pytest.raises(ValueError, match="holds no rows"), file.mapped():
        pass


@linux_only
def test_cache_is_private_nameless_and_released(tmp_path):
    with pytest.raises(KeyboardInterrupt), SvmlightFile(io.BytesIO(b"1 0:1"), cache_dir=tmp_path).mapped() as parsed:
        files, maps = held_in(tmp_path)
        assert len(maps) == 4 and not list(tmp_path.iterdir())
        assert all(stat.S_IMODE(file.stat().st_mode) == 0o600 for file in files)
        raise KeyboardInterrupt
    assert held_in(tmp_path) == ([], []) and parsed.zero_based


@linux_only
def test_cache_is_released_after_a_parse_error(tmp_path):
    with pytest.raises(ValueError, match="line 2"), SvmlightFile(io.BytesIO(b"1\nx"), cache_dir=tmp_path).mapped():
        pass
    assert held_in(tmp_path) == ([], [])


@linux_only
def test_full_disk_is_a_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(spools.tempfile, "TemporaryFile", lambda **_: io.FileIO("/dev/full", "r+"))
    file = SvmlightFile(io.BytesIO(b"1 1:1"), cache_dir=tmp_path)
    with pytest.raises(OSError, match=r"cannot write the svmlight cache in .*cache_dir") as caught, file.mapped():
        pass
    assert caught.value.errno == errno.ENOSPC


@linux_only
@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="the sanitizer's own memory breaks the limit")
def test_matrix_larger_than_the_heap_limit(tmp_path):
    path = tmp_path / "data"
    path.write_bytes((b"1 " + b" ".join(b"%d:1" % index for index in range(100)) + b"\n") * 200_000)  # a 240 MB matrix
    script = """
import re, resource, sys, fastlin
file = fastlin.SvmlightFile(sys.argv[1], cache_dir=sys.argv[2])
limit = 1024 * int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) + 100_000_000
resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
with file.mapped(2) as parsed:
    print(int(parsed.X.data.sum()), parsed.X.indices.sum(dtype="int64"))
"""
    output = subprocess.check_output([sys.executable, "-c", script, path, tmp_path], text=True)
    path.unlink()
    assert output.split() == [str(200_000 * 100), str(200_000 * sum(range(100)))]
