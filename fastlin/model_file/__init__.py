"""Model files: `archive` is the file itself, and `values` turns what an estimator holds into JSON and arrays."""

from fastlin.model_file.archive import load, save

__all__ = ["load", "save"]
