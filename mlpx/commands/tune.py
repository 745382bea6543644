"""Search for good settings with Optuna. Without ranges, the model's own space is searched.

examples:
  mlpx tune dataset.path=churn.csv dataset.target=Churn --trials 30
  mlpx tune dataset=penguins --time 120
  mlpx tune dataset=penguins 'optimizer.learning_rate=tag(log,interval(1e-4,1e-2))' \\
      'model.activation=choice(relu,gelu)' --trials 20
"""

from collections.abc import Sequence

from mlpx.commands.arguments import CommandLine, composer_of
from mlpx.errors import UsageError

DEFAULT_TRIALS = 30


def main(arguments: Sequence[str]) -> int:
    parser = CommandLine("tune", __doc__)
    parser.takes_overrides()
    parser.add_argument("--trials", type=int, metavar="N", help=f"by default {DEFAULT_TRIALS}")
    parser.add_argument("--time", type=float, metavar="SECONDS", help="start no trial after this")
    parser.add_argument("--metric", help="the validation metric; by default log_loss or rmse")
    options = parser.read(arguments)
    if any(limit is not None and not 0 < limit <= 1e9 for limit in (options.trials, options.time)):
        raise UsageError("--trials and --time must be above 0, and at most 1,000,000,000.")

    from mlpx.commands.process import MainProcess, set_up_jax

    set_up_jax()
    from mlpx.commands.results import show_sweep
    from mlpx.sweeps.search import new_search, run_search

    trials = options.trials or (None if options.time else DEFAULT_TRIALS)
    search = new_search(
        composer_of(options, sweep=True), MainProcess(), options.metric, trials, options.time
    )
    return show_sweep(search.sweep, run_search(search))
