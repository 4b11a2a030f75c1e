"""The svmlight reader, fits and predictions from a file, and model files."""

import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import fastlin


class InFolder:
    def make_path(self) -> Path:
        self.folder = tempfile.TemporaryDirectory()
        return Path(self.folder.name, "file")

    def teardown(self, *_: object) -> None:
        self.folder.cleanup()


class Svmlight(InFolder):
    """40,000 rows of 30 entries."""

    params = [100, 100_000]
    param_names = ["columns"]

    def setup(self, n_columns: int) -> None:
        rng, lines = np.random.default_rng(0), []
        truth = rng.standard_normal(n_columns)
        for _ in range(2000):
            columns, values = np.sort(rng.choice(n_columns, 30, replace=False)), rng.standard_normal(30) / 5
            entries = " ".join(f"{i + 1}:{value:.6g}" for i, value in zip(columns, values, strict=True))
            lines.append(f"{int(values @ truth[columns] > rng.logistic())} {entries}\n")
        self.path = self.make_path()
        self.path.write_text("".join(lines) * 20)
        self.file = fastlin.SvmlightFile(self.path)
        self.model = fastlin.LogisticRegression(C=0.05).fit(self.file)

    def time_read(self, _: int) -> None:
        fastlin.load_svmlight(self.path)

    def time_streamed_fit(self, _: int) -> None:
        self.model.fit(self.file)

    def time_streamed_predict(self, _: int) -> None:
        self.model.predict(self.file)


class ModelFile(InFolder):
    """Ten classes, and at most 1,000 columns in use."""

    params = [100, 1_000_000]
    param_names = ["columns"]

    def setup(self, n_columns: int) -> None:
        columns = np.random.default_rng(0).integers(n_columns, size=1000)
        X = sp.csr_array((np.ones(1000), columns, np.arange(1001)), (1000, n_columns))
        self.model, self.path = fastlin.LogisticRegression().fit(X, np.arange(1000) % 10), self.make_path()
        fastlin.save(self.model, self.path)

    def time_save(self, _: int) -> None:
        fastlin.save(self.model, self.path)

    def time_load(self, _: int) -> None:
        fastlin.load(self.path)
