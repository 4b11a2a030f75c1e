"""Rows in memory, in a file or on Dask, behind one interface."""
