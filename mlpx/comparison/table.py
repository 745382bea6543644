"""Lays out rankings for people to read, whatever the format: titles, columns and notes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from mlpx.comparison.candidates import RERUN, Candidate
from mlpx.comparison.captions import caption, span
from mlpx.comparison.columns import Column, Score
from mlpx.comparison.differences import Differences, find_differences
from mlpx.comparison.edges import edge_notes
from mlpx.comparison.measures import Measure
from mlpx.comparison.ranking import Ranking
from mlpx.config.schema import GROUPS
from mlpx.config.settings import DEFAULTS, Flat, keys_of
from mlpx.config.stages import Stage
from mlpx.console import assignments, value_text
from mlpx.data.dataset import Scheme
from mlpx.errors import listed
from mlpx.records import RunRecord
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
class Table:
    """One ranking. Unless they were `picked`, its columns and notes show all that differs."""

    ranking: Ranking
    data: str
    columns: list[Column]
    notes: list[str]
    picked: bool = False
    context: str = ""  # The settings that set it apart from the other tables.

    @property
    def heading(self) -> str:
        return self.data + f", with {self.context}" * bool(self.context)

    @property
    def title(self) -> str:
        record, data = self.ranking.record, self.heading
        if record and not self.ranking.validates:
            return f"{data}: not ranked, as there are no validation rows"
        best = f"the best for each {' and '.join(self.ranking.per)}, " * bool(self.ranking.per)
        return f"{data}: {best}ranked by validation {self.ranking.metric}" if record else data

    @property
    def caption(self) -> str:
        return caption([self.ranking]) + f" All runs have {self.context}." * bool(self.context)

    def led_by(self, **labels: str) -> "Table":
        """Put columns such as the rank first, unless the user has picked the columns."""
        leading = [] if self.picked else list(map(Column, labels, labels.values()))
        return replace(self, columns=[*leading, *self.columns])

    def values(self, most: int | None = None) -> list[list[Any]]:
        """Return the rows. A measure's cells are `Score`s."""
        ranking = self.ranking

        def cell(what: str | Measure, place: int, candidate: Candidate, differing: Flat) -> Any:
            if isinstance(what, Measure):
                decimals = None if what.part else int(what.name == "seconds")
                return Score(*candidate.score(*what), decimals)
            if what == "rank":
                return "-" if candidate.score("validation", ranking.metric)[0] is None else place
            if what in ("run", "trial"):
                return str(candidate.runs[0].path) if what == "run" else candidate.runs[0].name
            if what == "runs":
                return _run_count(candidate)
            by_default = not self.picked or what not in GROUPS
            return differing[what] if what in differing and by_default else candidate.value(what)

        pairs = zip(ranking.candidates[:most], ranking.differences.values, strict=False)
        return [
            [cell(column.what, place, *pair) for column in self.columns]
            for place, pair in enumerate(pairs, 1)
        ]

    def texts(
        self, most: int | None = None, escape: Callable[[str], str] = str, plus_minus: str = "±"
    ) -> list[list[str]]:
        """Return the header, and then the rows."""
        return [[escape(column.label) for column in self.columns]] + [
            [v.text(plus_minus) if isinstance(v, Score) else escape(value_text(v)) for v in row]
            for row in self.values(most)
        ]


def tables(rankings: Sequence[Ranking], picked: Sequence[Column] = ()) -> list[Table]:
    overall, values = differences_across(rankings)
    laid_out = []
    for ranking, (first, *_) in zip(rankings, values, strict=True):
        differences = ranking.differences
        # The settings that are constant in this table, and differ in another.
        apart = [key for key in first if key not in (*overall.followers, *differences.values[0])]
        apart = [key for key in apart if not (ranking.record and key in IN_THE_TITLE)]
        context = {key: first[key] for key in apart if first[key] is not None and key != RERUN}
        keys, notes = _columns_and_notes(differences)
        notes = [] if picked else notes
        if len(context) > MAX_IN_TITLE:
            notes.insert(0, f"This table has {assignments(context)}")
            context = {}
        shown: list[str | Measure] = [*keys, *shown_scores(ranking), "runs"]
        if picked:  # No choice of columns hides that a line is incomplete, or of other code.
            partial = not all(each.is_complete for each in ranking.candidates)
            needed = *ranking.versions, *["runs"] * partial
            shown = [each for each in needed if each not in (column.what for column in picked)]
        columns = [*picked, *(Column(each, str(each)) for each in shown)]
        notes += cautions(ranking)
        table = Table(ranking, _data(ranking), columns, notes, bool(picked), assignments(context))
        laid_out.append(table)
    return laid_out


def cautions(ranking: Ranking) -> list[str]:
    """Return what a reader of the scores must know, whichever columns are shown."""
    differing, notes = ranking.differences.values[0], []
    splits = {
        frozenset(filter(None, (each["data"].get("split_fingerprint") for each in c.scored)))
        for c in ranking.candidates
        if c.status == "finished"
    }
    if "dataset.split_seed" in differing or len(splits - {frozenset()}) > 1:
        notes.append("These settings were not all scored on the same splits.")
    if modules := [key.removeprefix("code.") for key in differing if key.startswith("code.")]:
        notes.append(
            f"The runs had different code in {listed(modules)}, and are not pooled over it."
        )
    if RERUN in differing:
        notes.append(
            "A rerun has another run's settings, but other held-out rows or, with the same seed, "
            "other scores. mlpx diff shows what differs."
        )
    return notes + edge_notes(ranking)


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


def shown_scores(ranking: Ranking) -> list[Measure]:
    main = TASKS[ranking.record["task"]].main_metric if ranking.record else ranking.metric
    chosen = ranking.record and ranking.metric != TASKS[ranking.record["task"]].ranking_metric
    costed = any(run.settings["task.costs"] for run in ranking.runs)
    validation = dict.fromkeys([ranking.metric, "cost" if costed else main])
    test = list(validation)[0 if chosen else -1 :]
    return [*(Measure("validation", m) for m in validation), *(Measure("test", m) for m in test)]


def _data(ranking: Ranking) -> str:
    record = ranking.record
    if record is None:
        return "trials that have not started"
    records = [run.record for run in ranking.runs if run.record]
    sizes = "/".join(span((r["rows"][part] for r in records), "-", "") for part in record["rows"])
    how = str(Scheme(**record["data"]["scheme"])) or "at random"
    seeds = sorted({run.settings["dataset.split_seed"] for run in ranking.runs})
    split = f"split{'s' * (len(seeds) > 1)} {listed(seeds, 5)} {how} ({sizes})"
    if folds := record["config"]["dataset"]["folds"]:
        split = f"{folds} folds" + f", drawn {len(seeds)} times" * (len(seeds) > 1)
    return f"{record['data']['name']}, {', '.join(record['target']['names'])}, {split}"


def _run_count(candidate: Candidate) -> str:
    done, planned = len(candidate.scored), candidate.planned
    count = str(done) if done == planned else f"{done} of {planned}"
    return count if candidate.status == "finished" else f"{count}, {candidate.status}"
