"""The folder of a run or of a sweep: every file name, the format version and the lock."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, cast

from mlpx.config.paths import is_inside, user_path
from mlpx.config.schema import Config
from mlpx.config.settings import anchored, changed, flatten, from_tree, keys_of, to_tree
from mlpx.config.stages import Stage
from mlpx.console import typed
from mlpx.errors import UsageError, printable
from mlpx.records import LogRecord, Record, RunRecord, SweepRecord, is_saved
from mlpx.runs import files, migrations
from mlpx.runs.migrations import FORMAT
from mlpx.runs.untrusted import check_no_links

if TYPE_CHECKING:
    import numpy as np

StoredRecord = TypeVar("StoredRecord", bound=Record)


class ForeignError(files.DamagedError):
    """Another program's file has the name of one of ours."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def as_yaml(tree: Any) -> str:
    import yaml

    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(tree, Dumper=dumper, sort_keys=False, allow_unicode=True)


@dataclass(frozen=True)
class Folder(Generic[StoredRecord]):
    """The base of a run's folder and a sweep's."""

    path: Path
    RECORD: ClassVar[str]
    KEYS: ClassVar[frozenset[str]]
    INDENT: ClassVar[int | None]

    report = property(lambda self: self.path / "report.html")
    mlflow_id = property(lambda self: self.path / ".mlflow")

    def exists(self) -> bool:
        return (self.path / self.RECORD).is_file()

    def record(self) -> StoredRecord:
        file = self.path / self.RECORD
        record = files.read_json(file)
        if not isinstance(record, dict) or not {"format", "started", "config"} <= record.keys():
            raise ForeignError(f"{file} was not written by mlpx.")
        if record["format"] > FORMAT:
            raise UsageError(
                f"{self.path} has format {record['format']}; this mlpx reads up to {FORMAT}.",
                "Upgrade mlpx.",
            )
        with files.reading(file, KeyError, TypeError):
            record = migrations.record(record, self.path)
            if absent := self.KEYS - record.keys():
                raise ValueError(f"it has no {min(absent)}.")
        return cast(StoredRecord, record)

    def write_record(self, record: StoredRecord) -> None:
        files.write_json(self.path / self.RECORD, {"format": FORMAT, **record}, self.INDENT)

    def data_paths(self) -> list[Path]:
        record = self.record()
        given = (flatten(record["config"])[key] for key in keys_of(Stage.PATH))
        return [Path(record["directory"], user_path(path)) for path in given if path]

    def stored_files(self) -> list[Path]:
        run = RunFolder(self.path)
        names = run.config, run.metrics, run.encoder, run.best, run.last, run.log, run.predictions
        return [
            self.path / self.RECORD,
            *names,
            run.steps,
            run.summary,
            run.trained_rows,
            run.split,
            run.labels,
        ]

    def check_no_links(self) -> None:
        run, sweep = RunFolder(self.path), SweepFolder(self.path)
        paths = *run.stored_files(), run.tensorboard, self.report, sweep.ranking
        names = [path.relative_to(self.path) for path in paths]
        names += map(Path, [sweep.RECORD, *getattr(self, "subdirs", ())])
        check_no_links(self.path, {name.parts[0].lower() for name in names})

    def check_free(self) -> None:
        if RunFolder(self.path).is_false_start():
            return
        for noun, name in (("run", RunFolder.RECORD), ("sweep", SweepFolder.RECORD)):
            if (self.path / name).exists():
                raise UsageError(
                    f"{self.path} already holds a {noun}.",
                    f"Choose another folder, or continue it: mlpx resume {typed(self.path)}",
                    "To give it more trials, add --resume." * (noun == "sweep"),
                )
        for file in (*self.stored_files(), SweepFolder(self.path).ranking):
            if file.is_file() or file.is_symlink():
                raise UsageError(f"a run would overwrite {file}.", "Choose another folder.")

    def claim(self) -> None:
        """Claim the locked folder for a new run or sweep."""
        self.check_free()
        # Clear a false start, and delete its record last.
        if (run := RunFolder(self.path)).exists():
            with files.writing(self.path):
                for file in filter(Path.is_file, (self.mlflow_id, *reversed(run.stored_files()))):
                    file.unlink()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder if need be, and hold its lock. The lock ends with the process."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.path / ".lock", timeout=0, thread_local=False)
        try:
            self.check_no_links()
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise UsageError(f"another process is training in {self.path}.") from None
        except OSError as error:
            raise UsageError(f"cannot use the folder {self.path}: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()


@dataclass(frozen=True)
class RunFolder(Folder[RunRecord]):
    """One run's files."""

    number: int = field(default=0, compare=False)  # Its number among its sweep's trials.
    temporary: bool = field(default=False, compare=False)  # It is deleted once its model is read.

    RECORD, INDENT = "result.json", 2
    KEYS = RunRecord.__required_keys__

    config = property(lambda self: self.path / "config.yaml")
    metrics = property(lambda self: self.path / "metrics.jsonl")
    steps = property(lambda self: self.path / "steps.jsonl")
    summary = property(lambda self: self.path / "summary.json")
    encoder = property(lambda self: self.path / "encoder.json")
    predictions = property(lambda self: self.path / "predictions.safetensors")
    trained_rows = property(lambda self: self.path / "learnt_rows.safetensors")
    split = property(lambda self: self.path / "split.safetensors")
    log = property(lambda self: self.path / "train.log")
    best = property(lambda self: self.path / "checkpoints" / "best.safetensors")
    last = property(lambda self: self.path / "checkpoints" / "last.safetensors")
    labels = property(lambda self: self.path / "labels.json")
    tensorboard = property(lambda self: self.path / "tensorboard")

    @property
    def name(self) -> str:
        """What to type in order to open it."""
        return str(self.path)

    def snapshot(self, step: int) -> Path:
        return self.last.with_name(f"step_{step}.safetensors")

    def snapshot_steps(self) -> list[int]:
        names = (file.stem[5:] for file in self.last.parent.glob("step_*.safetensors"))
        return sorted(int(name) for name in names if name.isdecimal())

    def is_false_start(self) -> bool:
        """Return whether the run failed or was killed before it saved anything."""
        with suppress(UsageError):
            stopped = self.record()["status"] in ("failed", "running")
            return stopped and not (
                self.last.exists() or self.best.exists() or self.config_is_edited()
            )
        return False

    def keep_copy(self, name: str) -> Path:
        """Copy the run into a subfolder, which is a run too."""
        copy, draft = RunFolder(self.path / name), self.path / ".copy.part"
        while copy.path.exists():
            if not copy.damage() and copy.exists() and copy.record() == self.record():
                return copy.path
            copy = RunFolder(self.path / (name := f"{name}_"))
        with files.writing(copy.path):
            shutil.rmtree(draft, ignore_errors=True)
            (draft / self.best.parent.name).mkdir(parents=True)
            for file in filter(Path.exists, self.stored_files()):
                shutil.copyfile(file, draft / file.relative_to(self.path))
            return draft.rename(copy.path)

    def write_config(self, config: Config) -> None:
        files.write_bytes(self.config, as_yaml(to_tree(config)).encode())

    def config_is_edited(self) -> bool:
        try:
            return self.exists() and self.edited_config() != self.trained_config()
        except UsageError:
            return True

    def trained_config(self) -> Config:
        return self._located(from_tree(self.record()["config"]))

    def edited_config(self) -> Config:
        """Read config.yaml as it is now, since the user may have changed it after training."""
        import yaml

        if not self.config.exists():
            return self.trained_config()
        with files.reading(self.config, yaml.YAMLError):
            tree = yaml.safe_load(self.config.read_bytes())
            if not isinstance(tree, dict):
                raise ValueError("it holds no settings")
        stored = files.read_json(self.path / self.RECORD)
        return self._located(from_tree(migrations.config(tree, stored["format"], stored)))

    def _located(self, config: Config) -> Config:
        """Return the config with paths that work from the current folder."""
        config = anchored(config, self.record()["directory"])
        # Data that lies in the run's folder moves with it.
        path = Path(config.dataset.path or ".")
        if not path.exists() and (self.path / path.name).is_file():
            return changed(config, {"dataset.path": str(self.path / path.name)})
        return config

    def read_checkpoint(self, path: Path, shapes: Mapping[str, Any]) -> list["np.ndarray"]:
        """Return the arrays that `shapes` names, in its order. The file must hold exactly those."""
        stored = migrations.checkpoint(files.read_arrays(path))
        for name in sorted(stored.keys() | shapes.keys()):
            has = stored[name].shape if name in stored else "absent"
            needs = shapes[name].shape if name in shapes else "absent"
            if has != needs:
                raise files.DamagedError(
                    f"{path} does not fit the run's model: {name} is {has} in the file, "
                    f"and {needs} in the model."
                )
        return [stored[name] for name in shapes]

    def check_data(self, fingerprint: str) -> None:
        data = self.record()["data"]
        if fingerprint != data["fingerprint"]:
            raise UsageError(
                f"the data has changed since {self.path} was trained on "
                f"{data['path'] or data['name']}.",
                f"Put the old data back, or train on the new: mlpx train --from {typed(self.path)}",
            )

    def read_labels(self) -> tuple[list[str], str | None] | None:
        """Return the tags and the note that `mlpx tag` has set, if it has."""
        if not self.labels.exists():
            return None
        with files.reading(self.labels, KeyError, TypeError):
            labels = files.read_json(self.labels)
            return list(map(str, labels["tags"])), labels["note"] and str(labels["note"])

    def write_labels(self, tags: list[str], note: str | None) -> None:
        """Labels have a file of their own, so that a run can be labelled while it trains."""
        self.check_no_links()
        with files.replacing(self.labels) as draft:
            draft.write_text(json.dumps({"tags": tags, "note": note}) + "\n")

    def stored_predictions(self, record: RunRecord) -> dict[str, "np.ndarray"]:
        """Read the held-out predictions, unless they are of other weights than the record's."""
        stored = self.predictions.exists() and "weights" not in record
        return files.read_arrays(self.predictions) if stored else {}

    def history(self) -> list[LogRecord]:
        return files.read_lines(self.metrics)

    def damage(self) -> str | None:
        """Return what a quick check finds wrong with a folder that has a record, or None."""
        try:
            lost = (
                self.exists() and self.record()["status"] == "finished" and not self.best.exists()
            )
        except files.DamagedError as error:
            return str(error)
        return f"{self.best} is missing." if lost else None

    def add_epoch(self, line: LogRecord) -> None:
        files.append_line(self.metrics, json.dumps(line, allow_nan=False))

    def add_to_log(self, *lines: str) -> None:
        files.append_line(self.log, "\n".join(map(printable, lines)))

    def drop_unsaved(self, record: RunRecord) -> None:
        """Drop the logs and the snapshots from after the checkpoint, which will be made again."""
        for log in (self.metrics, self.steps):
            files.keep_lines(log, lambda line: is_saved(line, record))
        with files.writing(self.path):
            for step in (step for step in self.snapshot_steps() if step > record.get("steps", -1)):
                self.snapshot(step).unlink()


@dataclass(frozen=True)
class SweepFolder(Folder[SweepRecord]):
    """A sweep's record, its ranking, and a run's folder for each trial."""

    # The trials' folders, if `hydra.sweep.subdir` named them. Reading the record fills this.
    subdirs: list[str] = field(default_factory=list, compare=False)

    RECORD, INDENT = "sweep.json", None
    KEYS = SweepRecord.__required_keys__

    ranking = property(lambda self: self.path / "ranking.csv")

    def record(self) -> SweepRecord:
        record = super().record()
        self.subdirs[:] = record.get("subdirs", ())
        if not all(map(is_inside, self.subdirs)):
            raise files.DamagedError(f"{self.path / self.RECORD} names a folder outside its own.")
        return record

    def trial(self, number: int) -> RunFolder:
        return RunFolder(
            self.path / (self.subdirs[number] if self.subdirs else str(number)), number
        )

    def trial_record(self, number: int) -> RunRecord | None:
        """Return a trial's record, or None if it has not started or the record is damaged."""
        with suppress(files.DamagedError):
            return self.trial(number).record()
        return None
