#!/usr/bin/env python3
"""Times networks in the layers of Burn 0.22, and in ours on both Burns, in turn."""

import tables
import turns
from results import OURS, OURS_22

SIDES = {
    "burn": ["convkit-bench-22", "--burn"],
    OURS_22: ["convkit-bench-22"],
    OURS: ["convkit-bench"],
}

if __name__ == "__main__":
    print(tables.fronts_table(turns.measure("fronts", SIDES, turns.parse_arguments(__doc__))))
