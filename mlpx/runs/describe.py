"""The text that `train` prints before and after a run, made from its record."""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise

from mlpx.config.schema import Config
from mlpx.config.settings import Tree, from_tree
from mlpx.config.variants import variant_configs
from mlpx.console import aligned, figure
from mlpx.errors import counted, listed, quoted
from mlpx.plugins import is_dotted
from mlpx.records import HELD_OUT, LogRecord, Plan, RunRecord, Scores, VariantRecord, position_of
from mlpx.tasks import TASKS

MAX_LISTED = 40
LABEL_METRICS = ("cost", "precision", "recall", "f1", "roc_auc", "log_loss")
BEST_CONSTANT = "best constant prediction"


def facts(record: RunRecord) -> dict[str, str]:
    """Return a line about each topic of a run."""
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
    if len(columns) > MAX_LISTED and not every_column:
        shown = [row for row in columns if row[2] or row[3]][:MAX_LISTED]
    table = aligned(
        [[name, type_name, _joined(", ", *more)] for name, type_name, *more in shown], 3
    )
    if len(shown) < len(columns):
        counts = (
            f"{count:,} {type_name}"
            for type_name, count in Counter(record["columns"].values()).items()
        )
        table.append(f"in all {', '.join(counts)}; mlpx inspect lists every column")
    details = (" " * 9 + line for line in record["data"]["notes"] + table)
    return [lines[0], *details, *guess_lines(record), *lines[1:]]


def rows_lines(record: RunRecord) -> list[str]:
    """Return those of the opening lines that say which rows a run has."""
    notes = (" " * 9 + note for note in record["data"]["notes"])
    return [f"data     {_data(record)}", *notes, *guess_lines(record), f"split    {_split(record)}"]


def guess_lines(record: RunRecord) -> list[str]:
    return [
        f"{'' if number else 'guesses':<9}{guess['reason']}"
        for number, guess in enumerate(record["guesses"])
    ]


def column_rows(record: RunRecord) -> list[tuple[str, str, str, str]]:
    """Return each column's name and type, why it is ignored, and how many values it lacks."""
    missing, ignored = record["data"]["missing"], record["data"]["ignored"]
    return [
        (
            name,
            type_name,
            ignored.get(name, ""),
            f"{missing[name]:,} missing" if name in missing else "",
        )
        for name, type_name in record["columns"].items()
    ]


def _data(record: RunRecord) -> str:
    data = record["data"]
    rows = counted(data["rows"], "row")
    if data["shape"]:
        what = f"{rows} of {'x'.join(map(str, data['shape']))} numbers"
    else:
        what = f"{rows}, {counted(len(record['columns']), 'column')}"
        what += " besides the target" * (TASKS[record["task"]].target_type != "none")
    outliers = len(data["outlier_lines"])
    left_out = {"a missing": data["left_out"] - outliers, "an outlying": outliers}
    clauses = (
        f"{counted(n, 'row')} with {why} target left out" for why, n in left_out.items() if n
    )
    return "; ".join([f"{data['name']}: {what}", *clauses])


def _split(record: RunRecord) -> str:
    settings, data, rows = record["config"]["dataset"], record["data"], record["rows"]
    given, in_folds = data["own_parts"], data["cross_fitted"]
    at_random = "at random, stratified by class" if record["target"]["counts"] else "at random"
    drawn = [part for part in HELD_OUT if rows[part] and part not in given]
    details = _joined(
        "; ",
        (data["split"] or at_random) if drawn else "",
        f"{' and '.join(given)} rows as given" if given else "",
        f"fold {settings['fold']} of {settings['folds']}" if settings["folds"] else "",
    )
    counts = {part: count for part, count in rows.items() if part not in in_folds}
    sizes = ", ".join(f"{count:,} {part}" for part, count in counts.items())
    if in_folds:
        sizes = f"{counted(rows['train'], 'row')}," if len(counts) == 1 else f"{sizes};"
        sizes += f" {_folds(record)}-fold cross-validation"
        if (scored := rows[in_folds[-1]]) != rows["train"]:
            sizes += f" that scores {counted(scored, 'row')}"
    return f"{sizes} ({details})" if details else sizes


def _folds(record: RunRecord) -> int:
    """Count the folds that hold rows out. In a split by time, the final networks hold none out."""
    model = record["model"]
    held_out = model["folds"] - len(model["delivered_folds"]) or model["folds"]
    return held_out if record["data"]["cross_fitted"] else 0


def _task(record: RunRecord) -> str:
    guessed = any(guess["setting"] == "task.name" for guess in record["guesses"])
    text = record["task"] if guessed else f"{record['task']} ({record['data']['task_reason']})"
    return _joined(": ", text, TASKS[record["task"]].describe(record["target"]))


def _model(record: RunRecord) -> str:
    model, variants, folds = record["model"], _variants(record), _folds(record)
    settings = variants[0][1].model
    activations = (
        "/".join(settings.activation)
        if isinstance(settings.activation, tuple)
        else settings.activation
    )
    shape = _joined(
        ", ",
        "-".join(map(str, model["widths"])),
        settings.network or "",
        f"{settings.block} blocks" if settings.hidden and settings.block != "dense" else "",
        activations if settings.hidden and not is_dotted(settings.block) else "",
    )
    return f"{record['config']['choices'].get('model', 'mlp')}: " + _joined(
        ", ",
        shape
        if len(variants) == 1
        else f"{len(variants)} variants ({listed(variant['name'] for variant, _ in variants)})",
        f"{folds} folds" * (folds > 1),
        counted(model["folds"] - folds, "repeat") * (model["folds"] > max(folds, 1)),
        f"{settings.members} members" if settings.members > 1 else "",
        f"{model['parameters']:,} parameters",
        f"frozen layers: {listed(sorted(set(settings.freeze)))}" if settings.freeze else "",
    )


def _variants(record: RunRecord) -> list[tuple[VariantRecord, Config]]:
    """Return the variants that may be blended, with their configs."""
    configs = variant_configs(from_tree(record["config"]))
    return [
        (variant, configs[variant["name"]])
        for variant in record["model"]["kinds"]
        if not variant["without"]
    ]


def _joined(separator: str, *parts: str) -> str:
    return separator.join(filter(None, parts))


def _training(record: RunRecord) -> str:
    plan, configs = record["plan"], [config for _, config in _variants(record)]
    rates = sorted({c.optimizer.learning_rate * c.model.rate_multiplier for c in configs})
    span = " to ".join(dict.fromkeys(f"{rate:.3g}" for rate in (rates[0], rates[-1])))
    names, schedules = (
        "/".join(dict.fromkeys(getattr(c.optimizer, key) for c in configs))
        for key in ("name", "schedule")
    )
    text = f"{names} at {span} ({schedules}), "
    if budget := plan.get("max_steps"):
        text += f"{'up to ' * bool(configs[0].trainer.epochs)}{counted(budget, 'step')} over "
    text += f"{counted(plan['epochs'], 'epoch')} in batches of {plan['batch_size']:,}"
    return f"{text}{', streamed in blocks' if plan['block_batches'] else ''}, on {record['device']}"


def layer_lines(record: RunRecord) -> list[str]:
    return aligned([["layer", "inputs", "outputs", "activation", "dropout"], *layer_rows(record)])


def layer_rows(record: RunRecord) -> list[list[str]]:
    rows, variants = [], _variants(record)
    for variant, config in variants:
        model, prefix = config.model, f"{variant['name']}: " * (len(variants) > 1)
        activations = model.per_layer("-" if is_dotted(model.block) else model.activation)
        hidden = zip(activations, model.per_layer(model.dropout), strict=True)
        layers = [
            (f"hidden {n}", name, str(rate)) for n, (name, rate) in enumerate(hidden, start=1)
        ]
        layers.append((model.network or "output", record["target"]["output"], "-"))
        for (name, *details), sizes in zip(layers, pairwise(variant["widths"]), strict=True):
            rows.append([prefix + name, *(f"{size:,}" for size in sizes), *details])
    return rows


def extension(optimizer: Tree, epochs: int) -> str:
    if optimizer["schedule"] not in ("constant", "inverse_time") or optimizer["warmup"]:
        return (
            f"the schedule is stretched over {epochs} epochs, so the learning rate jumps, and the "
            "result will differ from that of a run planned so from the start"
        )
    return f"the {optimizer['schedule']} schedule simply goes on to epoch {epochs}"


def epoch_scores(line: LogRecord) -> str:
    shown = (name for name in line if name.startswith(("train_", "validation_")))
    return "  ".join(f"{name} {figure(line[name])}" for name in shown if line[name] is not None)


def epoch_line(line: LogRecord, plan: Plan) -> str:
    (done, total), unit = position_of(line, plan), "step" if "epoch_steps" in plan else "epoch"
    return f"{unit} {done:>{len(str(total))}}/{total}  {epoch_scores(line)}  {line['seconds']:.2f}s"


def score_rows(
    columns: Mapping[str, Scores], intervals: Mapping[str, list[float]] | None = None
) -> list[list[str]]:
    """Lay out scores as a table. The `intervals` belong to the second-to-last column."""
    names = sorted(next(iter(columns.values()), {}), key=lambda name: name != "cost")
    rows = [[name, *(figure(scores.get(name)) for scores in columns.values())] for name in names]
    table = [["", *columns], *rows] if rows else []
    for row in table if intervals else ():
        bounds = " to ".join(map(figure, (intervals or {}).get(row[0], ()))) or "-"
        row.insert(-1, bounds if row[0] else "95% interval")
    return table


def score_columns(record: RunRecord) -> dict[str, Scores]:
    columns: dict[str, Scores] = {part: record[part] for part in HELD_OUT if record[part]}
    if columns:
        columns[baseline_name(record)] = record["baseline"].get(list(columns)[-1], {})
    return columns


def baseline_name(record: RunRecord) -> str:
    has_costs = (record["decision"] or {}).get("costs")
    return BEST_CONSTANT if has_costs else TASKS[record["task"]].baseline_name


def headline_metrics(record: RunRecord) -> tuple[str, ...]:
    """Return the metrics to show first. Accuracy is not one if the decision rule trades it away."""
    decision, usual = record["decision"] or {}, TASKS[record["task"]].headline_metrics
    if decision.get("costs"):
        return "cost", "recall", "precision", "roc_auc"
    if decision.get("class_weights") or _thresholds(record) - {0.5}:
        return tuple("balanced_accuracy" if name == "accuracy" else name for name in usual)
    return usual


def _thresholds(record: RunRecord) -> set[float]:
    threshold = (record["decision"] or {}).get("threshold")
    if threshold is None:
        return set()
    return set(threshold) if isinstance(threshold, list) else {threshold}


def cost_lines(scores: Scores, baseline: Scores) -> list[str]:
    cost, constant = scores.get("cost"), baseline.get("cost")
    if cost is None or constant is None:
        return []
    text = f"mistakes cost {figure(cost)} a row, against {figure(constant)} for the {BEST_CONSTANT}"
    if not constant:
        return [text]
    return [f"{text}: {abs(1 - cost / constant):.0%} {'less' if cost <= constant else 'more'}"]


def label_rows(by_label: Mapping[str, Scores]) -> list[list[str]]:
    """Lay out each label's scores as a table, or return [] if there are no labels."""
    if not by_label:
        return []
    names = [name for name in LABEL_METRICS if name in next(iter(by_label.values()))]
    rows = [
        [label, f"{scores['yes_rows']:,}", *(figure(scores[name]) for name in names)]
        for label, scores in by_label.items()
    ]
    return [["label", "yes rows", *names], *rows]


def label_lines(by_label: Mapping[str, Scores]) -> list[str]:
    rows = label_rows(by_label)
    more = len(by_label) - MAX_LISTED
    rest = [f"and {counted(more, 'more label')}, which mlpx report lists"] if more > 0 else []
    return ["", *aligned(rows[: MAX_LISTED + 1]), *rest] if rows else []


def outcome(record: RunRecord) -> str:
    if "weights" in record:
        return record["weights"]
    epochs = counted(record["epochs"], "epoch")
    if record["plan"].get("max_steps") or "best_step" in record:
        epochs = f"{counted(record.get('steps', 0), 'step')} ({epochs})"
    text = f"{record['status']} after {epochs} in {record['seconds']:.1f} s"
    if record["status"] != "finished":
        return text
    early = {"patience": " (stopped early)", "pruning": " (pruned)"}.get(record["ended_by"] or "")
    text += early or ""
    variants = [variant for variant in record["model"]["kinds"] if not variant["without"]]
    if len(variants) == 1:
        text += f"; the weights are from {' '.join(map(str, final_point(record)))}"
    else:
        blend = (
            f"{variant['share']:.0%} {variant['name']} (epoch {variant['best_epoch']})"
            for variant in variants
            if variant["share"]
        )
        text += f"; the blend is {listed(blend)}"
    if (thresholds := _thresholds(record)) <= {0.5}:
        return text
    if len(thresholds) > 1:
        return f"{text}, and the thresholds are {min(thresholds):.3g} to {max(thresholds):.3g}"
    return f"{text}, and the threshold is {min(thresholds):.3g}"


def final_point(record: RunRecord) -> tuple[str, int | None]:
    """Return the step or the epoch that the final weights are from."""
    return (
        ("step", record["best_step"]) if "best_step" in record else ("epoch", record["best_epoch"])
    )


def closing(record: RunRecord) -> list[str]:
    error = f"error: {record['error']}".splitlines() if record["error"] else []
    columns = score_columns(record)
    costs = cost_lines(*list(columns.values())[-2:]) if columns else []
    table = aligned(score_rows(columns, record["interval"]))
    labels = label_lines(record.get("labels", {}))
    return [outcome(record), *costs, *table, *labels, *leak_lines(record), *error]


def leak_lines(record: RunRecord) -> list[str]:
    if not (names := listed(map(quoted, record["data"]["giveaways"]))) or not record["test"]:
        return []
    shown = (m for m in headline_metrics(record) if m in record["test_without"])
    scores = listed(f"{metric} {figure(record['test_without'][metric])}" for metric in shown)
    it = "them" if len(record["data"]["giveaways"]) > 1 else "it"
    without = f"Without {it}, the test scores are about: {scores}." if scores else ""
    advice = f"If you will not know {it} when you predict, name {it} in dataset.ignore."
    return [_joined(" ", f"{names} may leak the target.", without, advice)]
