"""The lines with which a run opens and closes, made from its record."""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise

from mlpx.config.settings import Tree
from mlpx.errors import counted, quoted
from mlpx.report.text import aligned, figure
from mlpx.storage.records import HELD_OUT, Line, RunRecord, Scores
from mlpx.tasks import TASKS
from mlpx.user_code import is_dotted

LISTED_COLUMNS = 40


def facts(record: RunRecord) -> dict[str, str]:
    """What was decided, by topic."""
    return {
        "data": _data(record),
        "split": _split(record),
        "task": _task(record),
        "model": _model(record),
        "training": _training(record),
    }


def opening(record: RunRecord, *, every_column: bool = False) -> list[str]:
    lines = [f"{topic:<9}{text}" for topic, text in facts(record).items()]
    columns = column_rows(record)
    shown = columns
    if len(columns) > LISTED_COLUMNS and not every_column:
        shown = [row for row in columns if row[2] or row[3]][:LISTED_COLUMNS]
    table = aligned([[name, kind, _joined(", ", *more)] for name, kind, *more in shown], 3)
    if len(shown) < len(columns):
        kinds = (f"{count:,} {kind}" for kind, count in Counter(record["columns"].values()).items())
        table.append(f"in all {', '.join(kinds)}; mlpx inspect lists every column")
    return [lines[0], *(" " * 9 + line for line in record["data"]["notes"] + table), *lines[1:]]


def column_rows(record: RunRecord) -> list[tuple[str, str, str, str]]:
    """Each column's name and kind, why it is ignored, and how much of it is missing."""
    missing, ignored = record["data"]["missing"], record["data"]["ignored"]
    return [
        (name, kind, ignored.get(name, ""), f"{missing[name]:,} missing" if name in missing else "")
        for name, kind in record["columns"].items()
    ]


def _data(record: RunRecord) -> str:
    data = record["data"]
    rows = counted(sum(record["rows"].values()), "row")
    if data["shape"]:
        what = f"{rows} of {'x'.join(map(str, data['shape']))} numbers"
    else:
        what = f"{rows}, {counted(len(record['columns']), 'column')} besides the target"
    left_out = f"; {counted(data['left_out'], 'row')} with a blank target left out"
    return f"{data['name']}: {what}{left_out if data['left_out'] else ''}"


def _split(record: RunRecord) -> str:
    dataset, own = record["config"]["dataset"], record["data"]["own_parts"]
    order = quoted(dataset["order_by"]) if dataset["order_by"] else "the file"
    how = {
        "random": "at random, by class" if record["target"]["classes"] else "at random",
        "ordered": f"in order of {order}",
        "group": f"by {quoted(dataset['group'])}",
    }[dataset["split"].replace("auto", "random")]
    drawn = [part for part in HELD_OUT if record["rows"][part] and part not in own]
    details = _joined(
        "; ",
        how if drawn else "",
        f"{' and '.join(own)} rows as given" if own else "",
        f"fold {dataset['fold']} of {dataset['folds']}" if dataset["folds"] else "",
    )
    sizes = ", ".join(f"{count:,} {part}" for part, count in record["rows"].items())
    return f"{sizes} ({details})" if details else sizes


def _task(record: RunRecord) -> str:
    text = f"{record['task']} ({record['data']['task_reason']})"
    return _joined(": ", text, TASKS[record["task"]].describe(record["target"]))


def _model(record: RunRecord) -> str:
    model, sizes = record["config"]["model"], record["model"]
    activation = model["activation"]
    activations = activation if isinstance(activation, str) else "/".join(activation)
    return f"{record['config']['choices'].get('model', 'mlp')}: " + _joined(
        ", ",
        "-".join(map(str, sizes["widths"])),
        f"{model['block']} blocks" if model["hidden"] and model["block"] != "dense" else "",
        activations if model["hidden"] and not is_dotted(model["block"]) else "",
        f"{model['members']} members" if model["members"] > 1 else "",
        f"{sizes['parameters']:,} parameters",
    )


def _joined(separator: str, *parts: str) -> str:
    return separator.join(filter(None, parts))


def _training(record: RunRecord) -> str:
    config, plan = record["config"], record["plan"]
    optimizer = config["optimizer"]
    rate = optimizer["learning_rate"] * config["model"]["rate_multiplier"]
    text = f"{optimizer['name']} at {rate:.3g} ({optimizer['schedule']}), "
    text += f"{counted(plan['epochs'], 'epoch')} in batches of {plan['batch_size']:,}"
    return f"{text}{', streamed in blocks' if plan['block_batches'] else ''}, on {record['device']}"


def layer_lines(record: RunRecord) -> list[str]:
    return aligned([["layer", "inputs", "outputs", "activation", "dropout"], *layer_rows(record)])


def layer_rows(record: RunRecord) -> list[list[str]]:
    model, rows = record["config"]["model"], []
    for place, (inputs, outputs) in enumerate(pairwise(record["model"]["widths"])):
        if place == len(model["hidden"]):
            name, details = "output", [record["target"]["output"], "-"]
        else:
            values = "-" if is_dotted(model["block"]) else model["activation"], model["dropout"]
            name = f"hidden {place + 1}"
            details = [str(value[place] if isinstance(value, list) else value) for value in values]
        rows.append([name, f"{inputs:,}", f"{outputs:,}", *details])
    return rows


def extension(optimizer: Tree, epochs: int) -> str:
    if optimizer["schedule"] not in ("constant", "inverse_time") or optimizer["warmup"]:
        return (
            f"the schedule is stretched over {epochs} epochs, so the learning rate jumps, and the "
            "result will differ from that of a run planned so from the start"
        )
    return f"the {optimizer['schedule']} schedule simply goes on to epoch {epochs}"


def epoch_scores(line: Line) -> str:
    shown = (name for name in line if name.startswith(("train_", "validation_")))
    return "  ".join(f"{name} {figure(line[name])}" for name in shown if line[name] is not None)


def epoch_line(line: Line, epochs: int) -> str:
    place = f"{line['epoch']:>{len(str(epochs))}}/{epochs}"
    return f"epoch {place}  {epoch_scores(line)}  {line['seconds']:.2f}s"


def score_rows(columns: Mapping[str, Scores]) -> list[list[str]]:
    names = next(iter(columns.values()), {})
    rows = [[name, *(figure(scores.get(name)) for scores in columns.values())] for name in names]
    return [["", *columns], *rows] if rows else []


def score_columns(record: RunRecord) -> dict[str, Scores]:
    columns: dict[str, Scores] = {part: record[part] for part in HELD_OUT if record[part]}
    if columns:
        columns[TASKS[record["task"]].baseline_name] = record["baseline"][list(columns)[-1]]
    return columns


def outcome(record: RunRecord) -> str:
    epochs = counted(record["epochs"], "epoch")
    text = f"{record['status']} after {epochs} in {record['seconds']:.1f} s"
    if record["status"] != "finished":
        return text
    early = {"patience": " (stopped early)", "pruning": " (pruned)"}.get(record["ended_by"] or "")
    text += f"{early or ''}; the weights are from epoch {record['best_epoch']}"
    threshold = (record["decision"] or {}).get("threshold")
    return text if threshold in (None, 0.5) else f"{text}, and the threshold is {threshold:.3g}"


def closing(record: RunRecord) -> list[str]:
    error = f"error: {record['error']}".splitlines() if record["error"] else []
    return [outcome(record), *aligned(score_rows(score_columns(record))), *error]
