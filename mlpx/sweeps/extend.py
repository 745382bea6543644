"""Extends a grid: finds which of a command's trials the sweep in its folder lacks."""

from mlpx.config.schema import Config
from mlpx.config.settings import DEFAULTS, Flat, changed, flatten, keys_of, to_flat
from mlpx.config.stages import Stage
from mlpx.console import typed
from mlpx.data.load import dataset_key, fingerprint_of, origins
from mlpx.errors import UsageError, listed
from mlpx.records import trial_settings
from mlpx.sweeps.sweep import Sweep
from mlpx.training.watch import trial_label

# These may change for all trials at once. A file may have moved, as its fingerprint is known.
MAY_CHANGE = (
    *keys_of(Stage.PATH | Stage.DEVICE),
    "trainer.require",
    "trainer.baseline",
    "sweep.workers",
    "tags",
)


def trials_to_add(
    sweep: Sweep, configs: list[Config], points: list[Flat]
) -> tuple[list[Config], list[Flat]]:
    """Return the trials that a sweep lacks. Those that it has must be given too, and unchanged."""
    path, record, flats = sweep.folder.path, sweep.record, list(map(to_flat, configs))
    if "search" in record:
        raise UsageError(
            f"{path} holds a search.", f"Extend it: mlpx resume {typed(path)} --trials N"
        )
    shared = {
        key: flats[0][key]
        for key in MAY_CHANGE
        if key not in record["varied"] and all(each[key] == flats[0][key] for each in flats)
    }
    unmatched: dict[str, list[int]] = {}
    for position, flat in enumerate(flats):
        unmatched.setdefault(repr(flat), []).append(position)
    checked = set()
    for number in range(len(record["trials"])):
        stored = DEFAULTS | trial_settings(record, number) | shared
        if not (same := unmatched.get(repr(stored))):
            lacking = (k for k, value in stored.items() if all(each[k] != value for each in flats))
            what = listed((f"{key} was {stored[key]}" for key in lacking), 5)
            raise UsageError(
                f"{path} was started with other settings: {what or trial_label(record, number)}.",
                "To extend a sweep, repeat all of its values and add more. "
                "Or choose another folder.",
            )
        sweep.check_code(config := configs[same.pop(0)])
        if (data := dataset_key(config.dataset)) not in checked and sweep.folder.trial_record(
            number
        ):
            sweep.folder.trial(number).check_data(fingerprint_of(*origins(config.dataset)))
            checked.add(data)
    # The new trials store the first paths, under which the fingerprints are stored.
    first = {key: flatten(record["config"])[key] for key in shared}
    if shared != first or "changes" in record:
        record["changes"] = record.get("changes", {}) | shared
    new = sorted(position for positions in unmatched.values() for position in positions)
    return [changed(configs[n], first) for n in new], [points[n] for n in new]
