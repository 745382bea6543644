"""What the log of steps and the figures for each layer cost on MNIST, as the best of some runs."""

import argparse
from statistics import median

from timing import print_table, train

WATCHING = (
    (),
    ("trainer.log_every=1",),
    ("trainer.diagnostics=true",),
    ("trainer.diagnostics=true", "trainer.log_every=50"),
    ("trainer.diagnostics=true", "trainer.log_every=10"),
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    epochs, commands = ({each: [] for each in WATCHING} for _ in range(2))
    for _ in range(options.repeats):  # In turns, so that the machine's drift falls on all alike.
        for each in WATCHING:
            run, _, history = train(*each)
            epochs[each].append(median(line["seconds"] for line in history[1:]))  # 1 compiles.
            commands[each].append(run.seconds)
    rows = [
        [
            " ".join(each) or "neither",
            min(epochs[each]) / min(epochs[()]),
            min(commands[each]) / min(commands[()]),
        ]
        for each in WATCHING
    ]
    print_table(["Settings", "An epoch, over neither", "Whole command, over neither"], rows)


if __name__ == "__main__":
    main()
