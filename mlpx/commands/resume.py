"""Continue a run or a sweep from its checkpoints.

examples:
  mlpx resume latest
  mlpx resume outputs/my_run trainer.epochs=50      train a run for longer
  mlpx resume outputs/my_run dataset.path=moved.csv
"""

from collections.abc import Sequence

from mlpx.commands.arguments import Parser, chosen_folder
from mlpx.errors import UsageError


def main(arguments: Sequence[str]) -> int:
    parser = Parser("resume", __doc__)
    parser.takes_run("the folder of a run or a sweep, or `latest`")
    parser.add_argument(
        "overrides", nargs="*", metavar="OVERRIDE", help="epochs, patience, devices or paths"
    )
    options = parser.read(arguments)

    from mlpx.config.compose import parse_values
    from mlpx.config.overrides import is_for_hydra
    from mlpx.runs.folder import RunFolder
    from mlpx.workflow.earlier import RESUMABLE

    folder = chosen_folder(options.run)
    for_hydra = [each for each in options.overrides if is_for_hydra(each)]
    changes = parse_values(
        [o for o in options.overrides if o not in for_hydra], RESUMABLE, "resume"
    )
    if isinstance(folder, RunFolder):
        from mlpx.commands.runs import resume_run

        if for_hydra:
            raise UsageError(f"a run resumes in its own folder, so {for_hydra[0]} has no effect.")
        return resume_run(folder, changes)
    from mlpx.commands.sweeps import resume_sweep
    from mlpx.workflow.sweep import Sweep

    return resume_sweep(Sweep.open(folder.path), changes, for_hydra)
