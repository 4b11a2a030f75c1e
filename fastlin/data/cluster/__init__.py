"""Rows in Dask collections. Importing this package imports Dask, so it waits until such rows are met."""
