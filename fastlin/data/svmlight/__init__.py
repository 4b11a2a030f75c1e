"""The svmlight reader: `text` cuts a source into lines, `parser` turns them into rows, and `spools` keep those."""

from fastlin.data.svmlight.reading import Parsed, SvmlightFile, iter_blocks, load_svmlight, read_files

__all__ = ["Parsed", "SvmlightFile", "iter_blocks", "load_svmlight", "read_files"]
