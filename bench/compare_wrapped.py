#!/usr/bin/env python3
"""Times networks in Burn's layers on Flex and on Convkit<Flex>, and in our layers, in turn."""

import tables
import turns
from results import OURS, WRAPPED

SIDES = {
    "burn": ["convkit-bench", "--burn"],
    WRAPPED: ["convkit-bench", "--wrapped"],
    OURS: ["convkit-bench"],
}

if __name__ == "__main__":
    print(tables.wrapped_table(turns.measure("unedited", SIDES, turns.parse_arguments(__doc__))))
