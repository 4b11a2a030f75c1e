"""A linear probe: how well do frozen embeddings tell classes apart? Random features of digits stand in for them."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fastlin

images, digits = load_digits(return_X_y=True)
layer = np.random.default_rng(0).normal(size=(64, 96)) / 50
embeddings = np.maximum(images @ layer, 0).astype(np.float32)  # float32 is used where it lies
X, X_new, y, y_new = train_test_split(embeddings, digits, random_state=0)

# The values of C that are tried follow the embeddings' scale, so they need no normalising.
probe = fastlin.LogisticRegressionCV(Cs=6, cv=3, tol=1e-4).fit(X, y)

with tempfile.TemporaryDirectory() as folder:
    fastlin.save(probe, Path(folder, "probe.fastlin"))
    accuracy = fastlin.load(Path(folder, "probe.fastlin")).score(X_new, y_new)
print(f"C = {probe.C_:.3g}: accuracy {accuracy:.3f}, within {probe.duality_gap_:.0e} of the optimum")
