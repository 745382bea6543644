"""Ten million rows under a memory cap, beside the same run with memory to spare.

The cap is a control group's, so this needs Linux and the right to make one.
"""

import argparse
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import polars as pl
from reading import write_rows
from timing import print_table, train

NUMBERS = 45


@contextmanager
def capped(size):
    """Give the start of a command line that runs the rest under the cap."""
    groups = dict(
        line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines()
    )
    controller, limit = (
        ("memory", "memory.limit_in_bytes") if "memory" in groups else ("", "memory.max")
    )
    # Inside this process's own group, whose limits so go on holding.
    group = Path("/sys/fs/cgroup", controller, groups[controller][1:], f"mlpx-{os.getpid()}")
    group.mkdir()
    try:
        (group / limit).write_text(str(size))
        yield "sh", "-c", f'echo $$ > {group}/cgroup.procs && exec "$@"', "sh"
    finally:
        group.rmdir()


def evict(file):
    """Pages that another process has cached would not count against the cap."""
    with file.open("rb") as content:
        os.fsync(content.fileno())
        os.posix_fadvise(content.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--cap-gb", type=float, default=1.75)
    parser.add_argument("--epochs", type=int, default=2)
    options = parser.parse_args()
    table = []
    with tempfile.TemporaryDirectory() as scratch:
        csv, parquet = Path(scratch, "rows.csv"), Path(scratch, "rows.parquet")
        write_rows(csv, options.rows, NUMBERS)
        pl.scan_csv(csv).sink_parquet(parquet)
        print(
            f"As 32-bit numbers the table takes {options.rows * (NUMBERS + 5) * 4 / 2**30:.2f} "
            "GiB.\n"
        )
        for file in (parquet, csv):
            settings = (
                f"dataset.path={file}",
                "dataset.target=y",
                "model=mlp",
                "trainer.batch_size=512",
                f"trainer.epochs={options.epochs}",
            )
            evict(file)
            free = train(*settings, "dataset.memory_gb=1000")
            evict(file)
            with capped(int(options.cap_gb * 2**30)) as prefix:
                tight = train(*settings, prefix=prefix)
            for cap, (run, result, history) in (("none", free), (f"{options.cap_gb} GiB", tight)):
                epoch = median(line["seconds"] for line in history)
                speed = median(line["seconds"] for line in free[2]) / epoch
                table.append(
                    [
                        file.suffix,
                        cap,
                        epoch,
                        f"{speed:.0%}",
                        run.seconds,
                        result["test"]["accuracy"],
                    ]
                )
    print_table(["File", "Cap", "Epoch, s", "Speed", "Command, s", "Test accuracy"], table)


if __name__ == "__main__":
    main()
