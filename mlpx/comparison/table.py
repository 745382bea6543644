"""Lays out rankings for people to read, whatever the format: titles, columns and notes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from mlpx.comparison.candidates import Candidate
from mlpx.comparison.differences import Differences, find_differences
from mlpx.comparison.ranking import Ranking
from mlpx.config.settings import DEFAULTS, Flat, keys_of
from mlpx.config.stages import Stage
from mlpx.console import assignments, figure, value_text
from mlpx.data.dataset import Scheme
from mlpx.errors import listed
from mlpx.records import Part, RunRecord
from mlpx.tasks import TASKS

# Up to this many settings that came with an option get columns. More go in the notes.
FEW_FOLLOWERS = 2
MANY_FOLLOWERS = 6  # With more than this, the notes leave out the defaults.
MAX_IN_TITLE = 3  # The most settings to name in a table's title.
IN_THE_TITLE = tuple(
    f"dataset.{key}" for key in ("name", "path", "loader", "target", "split_seed", "folds")
)
FINGERPRINT = "data.fingerprint"


@dataclass(frozen=True)
class Row:
    """A candidate's row in a table."""

    place: str  # Its rank, or a dash if it has no score.
    candidate: Candidate
    settings: list[str]
    scores: list[tuple[float | None, float | None]]  # Means and standard deviations.
    runs: str


@dataclass(frozen=True)
class Table:
    """One ranking. Every setting that differs is among the `keys` or in the `notes`."""

    ranking: Ranking
    data: str
    keys: list[str]
    scores: list[tuple[Part, str]]
    notes: list[str]

    @property
    def title(self) -> str:
        record = self.ranking.record
        if record and not record["rows"]["validation"]:
            return f"{self.data}: not ranked, as there are no validation rows"
        return f"{self.data}: ranked by validation {self.ranking.metric}" if record else self.data

    @property
    def header(self) -> list[str]:
        return [*self.keys, *(" ".join(each) for each in self.scores), "runs"]

    def rows(self, most: int | None = None) -> list[Row]:
        ranking = self.ranking
        pairs = zip(ranking.candidates[:most], ranking.differences.values, strict=False)
        return [
            Row(
                "-" if candidate.score("validation", ranking.metric)[0] is None else str(place),
                candidate,
                [value_text(values[key]) for key in self.keys],
                [candidate.score(*each) for each in self.scores],
                _run_count(candidate),
            )
            for place, (candidate, values) in enumerate(pairs, 1)
        ]


def tables(rankings: Sequence[Ranking]) -> list[Table]:
    overall, values = differences_across(rankings)
    laid_out = []
    for ranking, (first, *_) in zip(rankings, values, strict=True):
        differences, data = ranking.differences, _data(ranking)
        # The settings that are constant in this table, and differ in another.
        apart = [key for key in first if key not in (*overall.followers, *differences.values[0])]
        apart = [key for key in apart if not (ranking.record and key in IN_THE_TITLE)]
        context = {key: first[key] for key in apart if first[key] is not None}
        keys, notes = _columns_and_notes(differences)
        if len(context) > MAX_IN_TITLE:
            notes.insert(0, f"This table has {assignments(context)}")
        elif context:
            data = f"{data}, with {assignments(context)}"
        if "dataset.split_seed" in differences.values[0]:
            notes.append("These settings were not all scored on the same splits.")
        laid_out.append(Table(ranking, data, keys, _shown_scores(ranking), notes))
    return laid_out


def differences_across(rankings: Sequence[Ranking]) -> tuple[Differences, list[list[Flat]]]:
    """Return the differences over all rankings together, and each ranking's rows of them."""
    candidates = [candidate for ranking in rankings for candidate in ranking.candidates]
    overall = rankings[0].differences
    if len(rankings) > 1:
        overall = find_differences(candidates, same_data=False)
    rows = iter(overall.values)
    values = [list(islice(rows, len(ranking.candidates))) for ranking in rankings]
    # A file that has changed between runs can be told apart only by its fingerprint.
    contents: dict[str, set[str]] = {}
    for record in (r.record for r in rankings if r.record and r.record["data"]["name"] != "random"):
        contents.setdefault(_files(record), set()).add(record["data"]["fingerprint"])
    for ranking, ranking_rows in zip(rankings, values, strict=True):
        if ranking.record and len(contents.get(_files(ranking.record), ())) > 1:
            ranking_rows[:] = [
                row | {FINGERPRINT: ranking.record["data"]["fingerprint"][:8]}
                for row in ranking_rows
            ]
    return overall, values


def score_text(mean: float | None, spread: float | None, plus_minus: str = "±") -> str:
    text = figure(mean)
    if spread is None:
        return text
    # Use as many decimals as the mean has.
    digits = ".2g" if "e" in text else f",.{len(text.partition('.')[2])}f"
    return f"{text} {plus_minus} {spread:{digits}}"


def _files(record: RunRecord) -> str:
    dataset = record["config"]["dataset"]
    return repr(
        [record["data"]["name"], *(dataset[k.partition(".")[2]] for k in keys_of(Stage.PATH))]
    )


def _columns_and_notes(differences: Differences) -> tuple[list[str], list[str]]:
    values, followers = differences.values, dict(differences.followers)
    repeated = all(row.get("optimizer.name", "") == row.get("optimizer") for row in values)
    keys = [key for key in values[0] if not (repeated and key == "optimizer.name")]
    followers = {key: groups for key, groups in followers.items() if key in keys}
    nested = any(isinstance(row[key], dict) for key in followers for row in values)
    if len(followers) <= FEW_FOLLOWERS and not nested:
        return keys, []
    return [key for key in keys if key not in followers], _notes(values, followers)


def _notes(values: list[Flat], followers: dict[str, tuple[str, ...]]) -> list[str]:
    """Return a note for each option, with the settings that came with it."""
    brief = len(followers) > MANY_FOLLOWERS
    brought: dict[str, Flat] = {}
    for key, groups in followers.items():
        for row in values:
            # A variant's own settings have no default: null means that it leaves them alone.
            if row[key] != DEFAULTS.get(key) or (key in DEFAULTS and not brief):
                options = assignments({group: row[group] for group in groups})
                brought.setdefault(options, {})[key] = row[key]
    notes = [
        f"{options} has {assignments(settings)}" for options, settings in sorted(brought.items())
    ]
    return notes + ["Where one of these is not named, it has its default."] * brief


def _shown_scores(ranking: Ranking) -> list[tuple[Part, str]]:
    main = TASKS[ranking.record["task"]].main_metric if ranking.record else ranking.metric
    chosen = ranking.record and ranking.metric != TASKS[ranking.record["task"]].ranking_metric
    costed = any(run.settings["task.costs"] for run in ranking.runs)
    validation = dict.fromkeys([ranking.metric, "cost" if costed else main])
    test = list(validation)[0 if chosen else -1 :]
    return [*(("validation", m) for m in validation), *(("test", m) for m in test)]


def _data(ranking: Ranking) -> str:
    record = ranking.record
    if record is None:
        return "trials that have not started"
    records = [run.record for run in ranking.runs if run.record]
    sizes = "/".join(_span(each["rows"][part] for each in records) for part in record["rows"])
    how = str(Scheme(**record["data"]["scheme"])) or "at random"
    seeds = sorted({run.settings["dataset.split_seed"] for run in ranking.runs})
    split = f"split{'s' * (len(seeds) > 1)} {listed(seeds, 5)} {how} ({sizes})"
    if folds := record["config"]["dataset"]["folds"]:
        split = f"{folds} folds" + f", drawn {len(seeds)} times" * (len(seeds) > 1)
    return f"{record['data']['name']}, {', '.join(record['target']['names'])}, {split}"


def _span(counts: Iterable[int]) -> str:
    ordered = sorted(set(counts))
    return f"{ordered[0]}-{ordered[-1]}" if len(ordered) > 1 else str(ordered[0])


def _run_count(candidate: Candidate) -> str:
    done, planned = len(candidate.scored), candidate.planned
    count = str(done) if done == planned else f"{done} of {planned}"
    return count if candidate.status == "finished" else f"{count}, {candidate.status}"
