"""Writes small synthetic datasets, and returns the overrides that train on them."""

import numpy as np
import polars as pl


def table(name="t.csv", **columns):
    """Write the columns as CSV, and give the overrides that train on it."""
    pl.DataFrame(columns, strict=False).write_csv(name)
    return f"dataset.path={name}", "dataset.target=y"


def arrays(name="a.npz", **named):
    np.savez(name, **named)
    return f"dataset.path={name}"


def customers(rows=300, seed=0):
    """A table with every type of column, and the amount that its targets depend on."""
    generator = np.random.default_rng(seed)
    size, plan = generator.normal(50, 10, rows).round(2), generator.choice(["a", "b", "é"], rows)
    days = np.datetime64("2023-01-01") + generator.integers(0, 700, rows)
    columns = {
        "id": [f"c{seed}-{n}" for n in range(rows)],
        "size": size,
        "age": [
            None if n % 7 == 0 else int(a) for n, a in enumerate(generator.integers(18, 80, rows))
        ],
        "plan": plan,
        "town": [f"town {n}" for n in generator.integers(0, 45, rows)],
        "joined": [
            f"{day} {hour:02}:30"
            for day, hour in zip(days, generator.integers(0, 24, rows), strict=True)
        ],
    }
    return columns, (size - 50) / 10 + (plan == "a") + generator.normal(0, 0.4, rows)


def churn(name="t.csv", rows=300, seed=0):
    columns, amount = customers(rows, seed)
    return table(name, **columns, y=np.where(amount > 0.5, "yes", "no"))
