"""load_svmlight: the format, its errors, the base and the sources."""

import bz2
import gzip
import io
import lzma
import os
import random
import re
import signal
import subprocess
import sys
import threading
import time
import zlib

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from svmlight_oracle import assert_reads_like_oracle, assert_same_bits, mutated, random_number, random_text

from fastlin import load_svmlight
from fastlin.data.svmlight import iter_blocks, read_files, text as blocks

CLEAN = b"1 1:0.5 3:0.001\n-1\n2 2:7\n"
DENSE, LABELS = [[0.5, 0, 0.001], [0, 0, 0], [0, 7, 0]], [1, -1, 2]
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress]


def load(*texts, **options):
    return load_svmlight(*map(io.BytesIO, texts), **options)


def assert_clean(X, y):
    assert (X.toarray().tolist(), y.tolist()) == (DENSE, LABELS)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b" ", b"\t"),
        CLEAN.replace(b"\n", b" \n\n \t\n "),
        CLEAN.replace(b"\n", b"# 4:4 \xe9\n#\n"),
        CLEAN.rstrip(),
        b"\xef\xbb\xbf" + CLEAN,
        b"+1 qid:3 3:1E-3 1:.5\n-1.0 qid:3\n2e0 qid:4 002:+7.",
        *(compress(CLEAN) for compress in COMPRESSORS),
        *(compress(CLEAN[:9]) + compress(CLEAN[9:]) for compress in COMPRESSORS),
    ],
    ids=range(15),
)
def test_every_way_to_save_a_file_gives_the_same_matrix(text, tmp_path):
    (tmp_path / "data").write_bytes(text)
    assert_clean(*load_svmlight(tmp_path / "data"))
    assert_clean(*load(text))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("zero_based", [False, True])
def test_matches_scikit_learn_over_several_blocks(dtype, zero_based, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "PIECE_BYTES", 1000)
    path = str(tmp_path / "data")
    original = sp.random(2000, 50, 0.2, "csr", random_state=0)
    dump_svmlight_file(original, np.arange(2000), path, zero_based=zero_based, query_id=np.arange(2000) // 9)
    expected, labels = load_svmlight_file(path, dtype=dtype)
    X, y = load_svmlight(path, dtype=dtype, n_jobs=3)
    X.check_format()
    assert X.dtype == dtype and X.shape == expected.shape and (expected != X).nnz == 0
    assert np.array_equal(y, labels)


def test_values_equal_pythons_float():
    rng = random.Random(0)
    numbers = [random_number(rng) for _ in range(60_000)]
    numbers += [f"{digits}e{power}" for power in range(-350, 320) for digits in ("1", "9" * 19, "1" + "0" * 19)]
    numbers += ["9007199254740993", "2.2250738585072011e-308", "4.9e-324", "1.7976931348623158e308", "-Infinity"]
    numbers += ["1.7976931348623159e308", "0e99999999999999999999", "1e-99999999999999999999", f"0.{'0' * 999}1e1000"]
    X, y = load("".join(f"{number} 1:{number}\n" for number in numbers).encode())
    assert_same_bits(X.data, [float(number) for number in numbers])
    assert_same_bits(y, [float(number) for number in numbers])


@pytest.mark.parametrize("piece_bytes", [1, 7, 4096])
def test_random_and_damaged_text_reads_like_the_oracle(piece_bytes, monkeypatch):
    monkeypatch.setattr(blocks, "PIECE_BYTES", piece_bytes)
    rng = random.Random(piece_bytes)
    valid = [
        assert_reads_like_oracle(mutated(rng, random_text(rng, 5)), rng.choice([np.float32, np.float64]), n_jobs=2)
        for _ in range(200)
    ]
    assert 20 < sum(valid) < 180


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"1 2:1 3:1 2:1", "index 2 is repeated"),
        (b"1 2:0,5", "'2:0,5' has a comma"),
        (b"1 2:", "value is missing"),
        (b"1 2: 5", "value is missing"),
        (b"1 2:1e", "'2:1e' is not a number"),
        (b"1 0:12:0.5", "field:index:value"),
        (b"1,0.5,7", "CSV"),
        (b"1 0.5 7", "expected index:value"),
        (b"1,2 3:1", "lists of labels"),
        (b" 2:3.5", "label is missing"),
        (b"cat 1:1", "label 'cat' is not a number"),
        (b"1 -2:1", "index in '-2:1'"),
        (b"1 2:1 qid:3", "straight after the label"),
        (b"1 2147483648:1", "past the limit of 2147483647"),
        (b"1 18446744073709551617:1", "past the limit"),
        (b"1 2:1e39", "too large for float32"),
        ("1 2:1".encode("utf-16"), "UTF-16"),
    ],
)
def test_errors_name_file_line_and_cause(line, cause, tmp_path):
    path = tmp_path / "bad.svm"
    path.write_bytes(b"# title\r\n\r\n1 1:1\n" + line + b"\n1 oops\n")
    with pytest.raises(ValueError, match=f"{re.escape(str(path))}, line 4: .*{cause}"):
        load_svmlight(path, dtype=np.float32)


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_cut_off_or_damaged_compression_is_an_error(compress):
    whole = compress(CLEAN * 100)
    for text in (whole[:-3], whole[: len(whole) // 2], whole[:-6] + bytes(6)):
        with pytest.raises(ValueError, match=r"line \d+: the compressed data are cut off or damaged"):
            load(text)


def test_cut_off_gzip_names_the_first_lost_line():
    half = gzip.compress(b"".join(b"1 %d:1\n" % index for index in range(1, 50_000)))[:50_000]
    whole_lines = zlib.decompressobj(31).decompress(half).count(b"\n")
    with pytest.raises(ValueError, match=f"line {whole_lines + 1}: "):
        load(half)


def test_line_length_limit():
    longest = b"1 1:1".ljust(blocks.MAX_LINE_BYTES)
    assert load(b"2\r\n" + longest + b"\r\n3")[1].tolist() == [2, 1, 3]
    with pytest.raises(ValueError, match="line 2: the line is longer than the limit of 67,108,864 bytes"):
        load(b"2\n" + longest + b" \n3")


def test_highest_index_widens_the_index_type():
    X, _ = load(b"1 0:1 2147483647:2")
    assert X.shape == (1, 2**31) and X.indices.tolist() == [0, 2**31 - 1]
    assert X.indices.dtype == X.indptr.dtype == np.int64


def test_files_loaded_together_share_base_and_columns():
    test, _, train, _ = load(b"1 1:5\n", b"1 0:1 2:3\n")
    assert (test.toarray().tolist(), train.toarray().tolist()) == ([[0, 5, 0]], [[1, 0, 3]])
    assert [read_files(io.BytesIO(text))[0].zero_based for text in (b"1 0:1", b"1 1:1")] == [True, False]


@pytest.mark.parametrize(
    ("text", "zero_based", "row"),
    [
        (b"1 0:5", "auto", [5, 0, 0]),
        (b"1 3:5", "auto", [0, 0, 5]),
        (b"1 1:5", True, [0, 5, 0]),
        (b"1", "auto", [0] * 3),
    ],
)
def test_base_with_n_features(text, zero_based, row):
    assert load(text, n_features=3, zero_based=zero_based)[0].toarray().tolist() == [row]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (b"1 2:1", {"n_features": 3}, "ambiguous: pass zero_based=.*together"),
        (b"1\n1 4:1", {"n_features": 3}, "line 2: index 4 does not fit in n_features=3"),
        (b"1\n1 3:1", {"n_features": 3, "zero_based": True}, "line 2: index 3 does not fit"),
        (b"1\n1 3:1\n1 0:1", {"n_features": 3}, "line 2: index 3 does not fit.*also holds index 0"),
        (b"1\n1 0:1", {"zero_based": False}, "line 2: found index 0"),
        (CLEAN, {"n_features": 2.5}, "n_features must be"),
        (CLEAN, {"dtype": int}, "dtype must be"),
        (CLEAN, {"zero_based": "yes"}, "zero_based must be"),
    ],
)
def test_options_that_do_not_fit_are_refused(text, options, message):
    with pytest.raises(ValueError, match=message):
        load(text, **options)


def test_empty_file_has_no_rows():
    X, y = load(b"")
    assert X.shape == (0, 1) and y.shape == (0,)


def test_text_mode_is_refused():
    with pytest.raises(TypeError, match="binary mode"):
        load_svmlight(io.StringIO("1 1:1"))


def test_stream_that_gives_one_byte_at_a_time_and_stays_open():
    class Trickle(io.RawIOBase):
        source = io.BytesIO(gzip.compress(CLEAN))

        def readinto(self, target):
            return self.source.readinto(memoryview(target)[:1])

    stream = Trickle()
    assert_clean(*load_svmlight(stream))
    assert not stream.closed


def test_standard_input_without_importing_scikit_learn():
    script = "import sys, fastlin; print(fastlin.load_svmlight('-')[0].toarray().tolist(), 'sklearn' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], input=gzip.compress(CLEAN))
    assert output.decode().strip() == f"{np.array(DENSE).tolist()} False"


@pytest.mark.skipif(os.name != "posix", reason="sends a signal to a thread")
def test_ctrl_c_on_a_stalled_pipe_leaves_no_threads():
    before = set(threading.enumerate())
    reading, writing = os.pipe()
    with open(reading, "rb") as source, open(writing, "wb") as sink:

        def feed_then_interrupt():
            sink.write(CLEAN * 400_000)
            time.sleep(0.5)  # a signal that lands just before a blocking read is not seen until the read returns
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        feeder = threading.Thread(target=feed_then_interrupt)
        with pytest.raises(KeyboardInterrupt):
            feeder.start()
            load_svmlight(source, n_jobs=2)
        feeder.join()
    assert set(threading.enumerate()) == before


@pytest.mark.parametrize(("n_features", "zero_based"), [(2, False), (5, False), (3, True)])
def test_blocks_have_the_columns_asked_for(n_features, zero_based, monkeypatch):
    monkeypatch.setattr(blocks, "PIECE_BYTES", 16)
    parts = list(iter_blocks(io.BytesIO(CLEAN * 100), n_features, zero_based, n_jobs=2))
    expected = np.pad(np.tile(DENSE, (100, 1)), [(0, 0), (int(zero_based), 5)])[:, :n_features]
    assert len(parts) > 5
    assert np.array_equal(sp.vstack([X for X, _ in parts]).toarray(), expected)
    assert np.concatenate([y for _, y in parts]).tolist() == LABELS * 100
