"""Search for good settings with Optuna. Without ranges, the model's own space is searched.

examples:
  mlpx tune dataset.path=churn.csv dataset.target=Churn --trials 30
  mlpx tune dataset=penguins --time 120
  mlpx tune dataset=penguins seed=0,1,2      score each proposal by its mean over three seeds
  mlpx tune dataset=penguins 'optimizer.learning_rate=tag(log,interval(1e-4,1e-2))' \\
      'model.activation=choice(relu,gelu)' --trials 20
"""

from collections.abc import Sequence

from mlpx.commands.arguments import CommandLine, composer_of


def main(arguments: Sequence[str]) -> int:
    parser = CommandLine("tune", __doc__)
    parser.takes_overrides()
    parser.add_argument("--trials", type=int, metavar="N", help="by default 30")
    parser.add_argument("--time", type=float, metavar="SECONDS", help="start no trial after this")
    parser.takes_metric()
    parser.takes_json("the ranking and the gate")
    options = parser.read(arguments)

    from mlpx.commands.process import MainProcess, set_up_jax

    set_up_jax()
    from mlpx.commands.results import show_sweep
    from mlpx.sweeps.search import new_search, run_search

    search = new_search(
        composer_of(options, sweep=True),
        MainProcess(),
        options.metric,
        options.trials,
        options.time,
    )
    return show_sweep(search.sweep, run_search(search), options.json)
