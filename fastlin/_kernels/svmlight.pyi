from enum import IntEnum
from typing import final

import numpy as np

PADDING: int

class Fault(IntEnum):
    NONE = 0
    LABEL = 1
    ENTRY = 2
    INDEX = 3
    REPEAT = 4
    OVERFLOW = 5
    MEMORY = 6

@final
class Piece:
    n_lines: int
    most_rows: int
    most_entries: int
    n_rows: int
    n_entries: int
    lowest_index: int
    highest_index: int
    repeated_index: int
    highest_line: int
    fault_line: int
    fault_offset: int
    fault: Fault
    def __init__(self, text: bytearray | np.ndarray, start: int, stop: int) -> None: ...
    def parse(
        self,
        labels: np.ndarray,
        lengths: np.ndarray,
        columns: np.ndarray,
        values: np.ndarray,
        first_allowed: int,
        last_allowed: int,
        one_based: bool,
    ) -> None: ...
