"""Adds randomly drawn candidates for the table model's variants to candidates.json."""

import argparse
import json
import math
import random
from pathlib import Path

# Candidates on one network differ only in traced settings, and so share a compiled program.
COSINE = {"model.bins": 32, "optimizer.schedule": "cosine", "optimizer.averaging": 0.05}
NETWORKS = {
    "additive": COSINE | {"model.hidden": []},
    "narrow": {"model.hidden": [64, 64]},
    "silu": COSINE | {"model.activation": "silu"},
    "deep": COSINE | {"model.hidden": [128, 128, 128]},
}
# The lowest and highest value, drawn on a log scale, and the chance that the setting is 0.
RANGES = {
    "optimizer.learning_rate": (0.001, 0.015, 0),
    "optimizer.weight_decay": (0.02, 0.8, 0),
    "model.embedding_rate": (1, 10, 0),
    "model.category_rate": (1, 10, 0),
    "model.scale_rate": (3, 30, 0),
    "model.bins_l1": (0.001, 0.015, 0.2),
    "model.scale_l1": (0.005, 0.2, 0.5),
    "model.category_l2": (3, 40, 0.2),
    "model.column_dropout": (0.01, 0.25, 0.6),
}


def drawn(network, draws):
    settings = {
        key: float(f"{math.exp(draws.uniform(math.log(low), math.log(high))):.2g}")
        * (draws.random() >= chance_of_zero)
        for key, (low, high, chance_of_zero) in RANGES.items()
    }
    return NETWORKS[network] | settings | {"trainer.steps": draws.choice([600, 1000, 1600])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="for each network")
    options = parser.parse_args()
    file = Path(__file__).with_name("candidates.json")
    candidates = json.loads(file.read_text())
    for network in NETWORKS:
        for name in (f"{network}_{number}" for number in range(options.count)):
            candidates.setdefault(name, drawn(network, random.Random(name)))
    lines = (f" {json.dumps(name)}: {json.dumps(each)}" for name, each in candidates.items())
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
