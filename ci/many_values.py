"""Fit a float32 memory map of more than 2^31 values, whose only signal is in its last row.

python ci/many_values.py

The file has 8.6 GB of holes, so it takes next to no disk.
"""

import tempfile

import numpy as np

import fastlin

COLUMNS = 1024
ROWS = 2**31 // COLUMNS + 2


def main() -> None:
    with tempfile.TemporaryFile() as file:
        X, y = np.memmap(file, np.float32, "w+", shape=(ROWS, COLUMNS)), np.arange(ROWS) % 2
        X[-1, -1] = 3
        for kind in (fastlin.LogisticRegression, fastlin.LinearSVC):
            # The same problem in three weighted rows.
            expected = kind(tol=1e-12).fit([[0.0], [0.0], [3.0]], [0, 1, 1], [ROWS / 2, ROWS / 2 - 1, 1]).coef_[0, 0]
            model = kind(tol=1e-11).fit(X, y)
            found, score = model.coef_[0, -1], model.decision_function(X)[-1]
            print(f"{kind.__name__}: the last weight is {found:.4f}, and should be {expected:.4f}", flush=True)
            np.testing.assert_allclose([found, score], [expected, 3 * expected], rtol=0.02)


if __name__ == "__main__":
    main()
