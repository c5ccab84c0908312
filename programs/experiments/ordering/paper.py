"""The orders that are compared, and Dendek and Mandziuk's published figures for them."""

from __future__ import annotations

PURE, SWITCHED, RESHUFFLED = "pure random", "switched random", "reshuffled"
BASELINES = (PURE, SWITCHED, RESHUFFLED)
MODELS = ("model I", "model II", "model III", "model IV")

# As --order and --schedule. The paper did not try reshuffling.
ORDERS = {
    **{name: (name.removeprefix("model "), "decay") for name in MODELS},
    PURE: ("random", "always"),
    SWITCHED: ("random", "decay"),
    RESHUFFLED: ("shuffle", "always"),
}

MEAN_DISTANCES = (62.55, 0.9)

# Mean and standard deviation of RMSE.
TABLE_1 = {
    "model III": {"train": (0.0798, 0.0140), "test": (0.2591, 0.0109)},
    "model I": {"train": (0.0844, 0.0115), "test": (0.2602, 0.0116)},
    "model IV": {"train": (0.0818, 0.0138), "test": (0.2621, 0.0098)},
    "model II": {"train": (0.0841, 0.0206), "test": (0.2640, 0.0128)},
    SWITCHED: {"train": (0.0882, 0.0244), "test": (0.2640, 0.0165)},
    PURE: {"train": (0.0939, 0.0209), "test": (0.2668, 0.0118)},
}

# P-values for training RMSE: each order against those above it.
_TRIANGLE: dict[str, list[float]] = {
    "model III": [],
    SWITCHED: [0.002],
    "model IV": [0.288, 0.0170],
    "model II": [0.069, 0.1688, 0.3256],
    "model I": [0.009, 0.1449, 0.130, 0.874],
    PURE: [0.0, 0.0613, 0.0, 0.0, 0.0],
}
TABLE_2 = {
    frozenset((name, other)): p
    for name, row in _TRIANGLE.items()
    for other, p in zip(_TRIANGLE, row, strict=False)
}

# Shares of the best 20 networks on the test set, with the columns in Table 2's order.
TOP = 20
TABLE_3 = dict(zip(_TRIANGLE, (0.25, 0.0, 0.45, 0.10, 0.20, 0.0), strict=True))
