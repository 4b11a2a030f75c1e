"""Credit scoring from a table with text and unscaled columns, with standard errors. The customers are generated."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from fastlin import LogisticRegression

rng, n = np.random.default_rng(0), 30_000
customers = pd.DataFrame(  # in place of pd.read_csv("customers.csv")
    {
        "limit": rng.lognormal(11.5, 0.8, n).round(-3),
        "age": rng.integers(21, 75, n),
        "months_late": rng.poisson(0.5, n),
        "housing": rng.choice(["owns", "rents", "with family"], n),
    }
)
risk = -1.2 - 3e-6 * customers["limit"] + 0.7 * customers["months_late"] + 0.4 * (customers["housing"] == "rents")
defaulted = risk > rng.logistic(size=n)

# Each category leaves one level out, for the others to be compared with. Nothing needs scaling.
X = pd.get_dummies(customers, columns=["housing"], drop_first=True)
X, X_new, y, y_new = train_test_split(X, defaulted, random_state=0)

model = LogisticRegression(C=np.inf).fit(X, y)  # no penalty, which would bias the coefficients
summary = model.summary(X, y)
auc = roc_auc_score(y_new, model.predict_proba(X_new)[:, 1])
print(summary, f"AUC on new customers: {auc:.3f}", sep="\n\n")
