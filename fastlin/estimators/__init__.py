"""The scikit-learn layer: validate, call a solver, keep the results."""
