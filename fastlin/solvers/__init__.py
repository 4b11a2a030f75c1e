"""One method a file: iterations, stopping and certificates."""
