"""The command line: its options, and how a run ends. The work, and every slow import, is in `commands`."""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import fastlin

MODELS = {
    "logistic": "LogisticRegression",
    "svm": "LinearSVC",
    "sgd": "SGDClassifier",
    "gd": "GDClassifier",
    "perceptron": "Perceptron",
    "least-squares": "LeastSquaresClassifier",
}
INTERRUPTED, PIPE_CLOSED = 130, 141  # what a shell reports for the two signals


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def build_parser() -> Parser:
    parser = Parser(prog="fastlin", description="Train linear classifiers on svmlight files, and predict with them.")
    parser.add_argument("--version", action="version", version=f"fastlin {fastlin.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    train = commands.add_parser("train", help="fit a model to DATA and write it to MODEL")
    predict = commands.add_parser("predict", help="print MODEL's prediction for each row of DATA")
    for command in (train, predict):
        add = command.add_argument
        add("data", metavar="DATA", help="an svmlight file, plain or compressed; - is standard input")
        add("path", metavar="MODEL", help="the model file")
        add("--base", type=int, choices=(0, 1), help="the first index (default: told by the data, or by the model)")
        add("--float32", action="store_true", help="hold the values in half the memory")
        add("-j", "--threads", type=int, metavar="N", help="default: all usable cores")
        add("-q", "--quiet", action="store_true", help="no progress and no summary")

    add = train.add_argument
    add("-m", "--model", choices=MODELS, default="logistic", help="default: logistic")
    add("--loss", help="svm: squared_hinge (default) or hinge; sgd: hinge (default), log_loss and others")
    strength = train.add_mutually_exclusive_group()
    strength.add_argument("-C", "-c", "--C", type=float, help="the loss's weight against the penalty (default: 1)")
    strength.add_argument("--cv", type=int, metavar="FOLDS", help="choose C by cross-validation")
    add("--alpha", type=float, help="the penalty's weight for sgd, gd and least-squares")
    add("--l1-ratio", type=float, metavar="R", help="0 is the L2 penalty (default), 1 is L1")
    add("--class-weight", choices=("balanced",), help="give every class the same total weight")
    add("--no-intercept", action="store_true")
    add("--tol", type=float, help="where to stop; for logistic and svm, the relative duality gap")
    add("--max-iter", type=int, metavar="N")
    add("--random-state", type=int, metavar="SEED")
    add("--stream", action="store_true", help="keep the rows on disk, for data larger than memory")
    add("--cache-dir", metavar="DIR", help="where to keep them; implies --stream")

    output = predict.add_mutually_exclusive_group()
    output.add_argument("-p", "--probabilities", action="store_true", help="print each class's probability")
    output.add_argument("--scores", action="store_true", help="print the scores w.x + b")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    options = build_parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say("warning", message)
            from fastlin import commands

            if options.command == "train":
                commands.train(MODELS[options.model], options)
            else:
                commands.predict(options)
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush would complain
        return PIPE_CLOSED
    except OSError as error:
        _say("error", f"{error.filename}: {error.strerror}" if error.filename and error.strerror else error)
        return 1
    except MemoryError:
        _say("error", "out of memory" + ": try --stream" * (options.command == "train" and not options.stream))
        return 1
    except ValueError as error:
        _say("error", error)
        return 1
    return 0


def _say(kind: str, message: object) -> None:
    print(f"fastlin: {kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)
