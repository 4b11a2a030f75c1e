"""The command line, in this process where that shows the same, and otherwise as a child."""

import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file, load_iris

import fastlin
from fastlin.cli import main

X, Y = load_iris(return_X_y=True)
ROOT = Path(fastlin.__file__).parent.parent


@pytest.fixture
def files(tmp_path):
    dump_svmlight_file(X, Y - 1, str(tmp_path / "iris.svm"), zero_based=True)
    return str(tmp_path / "iris.svm"), str(tmp_path / "model")


def child(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, *arguments], cwd=ROOT, **pipes)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", fastlin.LogisticRegression()),
        ("-C 0.1 --l1-ratio 1 --stream", fastlin.LogisticRegression(C=0.1, l1_ratio=1)),
        ("--model svm --loss hinge --no-intercept", fastlin.LinearSVC(loss="hinge", fit_intercept=False)),
        ("--model svm --cv 3", fastlin.LinearSVCCV(cv=3)),
        ("--model sgd --alpha 0.01", fastlin.SGDClassifier(alpha=0.01)),
    ],
)
def test_train_and_predict(options, expected, files, capsys):
    expected.fit(*fastlin.load_svmlight(files[0]))
    assert main(["train", *files, *options.split()]) == 0
    out, err = capsys.readouterr()
    assert out == ""
    assert f"training accuracy {expected.score(X, Y - 1):.2%}" in err
    assert ("duality gap" in err) == ("sgd" not in options)
    assert fastlin.load(files[1]).get_params() == expected.get_params()
    assert main(["predict", *files]) == 0
    assert capsys.readouterr().out.split() == [str(int(label)) for label in expected.predict(X)]


def test_probabilities_from_standard_input_with_other_columns(files, capsys, monkeypatch):
    main(["train", *files])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"0 1:3 2:4\n1 3:2 99:5\n")))
    assert main(["predict", "--probabilities", "-", files[1]]) == 0
    expected = fastlin.load(files[1]).predict_proba([[0, 3, 4, 0], [0, 0, 0, 2]])
    assert_allclose(np.loadtxt(io.StringIO(capsys.readouterr().out)), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("command", "text", "cause"),
    [
        ("train DATA MODEL", "1 1:1\n0 2:0,5\n", "line 2"),
        ("train DATA MODEL", "1 1:1\n", "only one class"),
        ("train DATA MODEL", "", "no rows"),
        ("train DATA MODEL -C 0", "", "C of LogisticRegression must be"),
        ("train DATA MODEL --model sgd --cv 3", "", "--cv does not apply"),
        ("train DATA DATA", "1 1:1\n0 2:1\n", "would overwrite"),
        ("train missing.svm MODEL", "", "missing.svm: No such file"),
        ("predict DATA MODEL", "1 1:1\n0 2:\n", "line 2"),
        ("predict MODEL DATA", "1 1:1\n", "not a fastlin model file"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(command, text, cause, files, capsys):
    main(["train", "-q", *files])
    Path(files[0]).write_text(text)
    before = [Path(file).read_bytes() for file in files]
    assert main([{"DATA": files[0], "MODEL": files[1]}.get(word, word) for word in command.split()]) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), cause in err) == ("", 1, True)
    assert [Path(file).read_bytes() for file in files] == before


def test_help_imports_no_numpy():
    out, imports = child("-X", "importtime", "-m", "fastlin", "train", "--help").communicate()
    assert b"--stream" in out
    assert b"numpy" not in imports


@pytest.mark.skipif(os.name != "posix", reason="uses signals")
def test_a_closed_pipe_and_ctrl_c(files):
    main(["train", "-q", *files])
    before = Path(files[1]).read_bytes()
    with child("-m", "fastlin", "predict", *files) as predict, child("-m", "fastlin", "train", "-", files[1]) as train:
        predict.stdout.close()
        train.stdin.write(b"1 1:1\n" * 100_000)  # more than a pipe holds, so it returns once the child is reading
        train.stdin.flush()
        train.send_signal(signal.SIGINT)
        assert (train.communicate()[1], train.returncode) == (b"fastlin: error: interrupted\n", 130)
        assert (predict.stderr.read(), predict.wait()) == (b"", 141)
    assert Path(files[1]).read_bytes() == before
