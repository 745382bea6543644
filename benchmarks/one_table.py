"""The default model on one table of classes, as a whole command, beside default CatBoost.

They run in turns, and each figure is the best of the rounds.
"""

import argparse
import tempfile

from timing import PEERS, print_table, timed, train


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("target")
    parser.add_argument("--ids", nargs="*", default=[], help="columns to keep from CatBoost")
    parser.add_argument("--peers", required=True, help="the Python that has CatBoost")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    data = f"dataset.path={options.file}", f"dataset.target={options.target}"
    peer = options.peers, PEERS / "catboost_default.py", options.file, options.target, *options.ids
    seconds, losses = {"CatBoost": [], "mlpx, cold cache": [], "mlpx, warm": []}, {}
    for _ in range(options.rounds):
        run = timed(*peer)
        seconds["CatBoost"].append(run.seconds)
        losses["CatBoost"] = run.answer["log_loss"]
        with tempfile.TemporaryDirectory() as cache:
            for name in ("mlpx, cold cache", "mlpx, warm"):
                run, result, _ = train(*data, MLPX_CACHE=cache)
                seconds[name].append(run.seconds)
                losses[name] = result["test"]["log_loss"]
    theirs = min(seconds["CatBoost"])
    print_table(
        ["Tool", "Command, s", "over CatBoost", "Log loss on its own held-out rows"],
        [[name, min(each), min(each) / theirs, losses[name]] for name, each in seconds.items()],
    )


if __name__ == "__main__":
    main()
