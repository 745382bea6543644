"""Every setting either changes a run, or is refused where it cannot."""

import functools
from dataclasses import replace

import polars as pl
import pytest
from helpers.commands import RANDOM, SMALL, config, mlpx, refused, train
from helpers.sample_data import churn

from mlpx.config.hydra.compose import Composer
from mlpx.config.settings import SETTINGS
from mlpx.config.unused import unused_settings
from mlpx.training.cache import DataCache
from mlpx.training.train import build_experiment
from mlpx.training.unused_settings import situations

ARRAYS, TABLE = "dataset=random dataset.rows=60 model=mlp", "dataset=penguins model=mlp"
NUMBERS = f"{ARRAYS} dataset.classes=0"
NO_VALIDATION = f"{ARRAYS} dataset.validation_fraction=0"
NONE_HELD = f"{TABLE} dataset.validation_fraction=0 dataset.test_fraction=0"
WORKBOOK = "dataset.path=t.xlsx dataset.target=y model=mlp"
WORDS = "dataset.path=words.csv dataset.target=y model=mlp"
PARQUET = "dataset.path=t.parquet dataset.target=y model=mlp"
OWN_PARTS = f"{PARQUET} dataset.validation_path=v.parquet dataset.test_path=w.parquet"
FLAT = f"{ARRAYS} model.hidden=[]"
EMBEDDED = f"{TABLE} model.one_hot_limit=0"

# Where some typed values have an effect, where they have none, and the values.
CONDITIONAL = [
    (TABLE, ARRAYS,
     "dataset.find_markers=false dataset.totals=keep dataset.decimal=. dataset.date_order=dmy"),
    (TABLE, ARRAYS, "dataset.merge_case=false dataset.extrapolate=false model.cross=true"),
    (TABLE, ARRAYS,
     "dataset.numeric=[a] dataset.categorical=[a] dataset.date=[a] dataset.duration=[a]"),
    (TABLE, ARRAYS, "dataset.text=[a] dataset.ignore=[a] dataset.missing=[a] dataset.weight=a"),
    (TABLE, ARRAYS, "dataset.group=a model.one_hot_limit=1"),
    (TABLE, ARRAYS, "dataset.order_by=a"),
    (TABLE, WORKBOOK, "dataset.separator=; dataset.encoding=cp1252"),
    (WORKBOOK, PARQUET, "dataset.header=false dataset.skip_rows=0"),
    (WORKBOOK, PARQUET, "dataset.notes=keep dataset.units_rows=0"),
    (WORKBOOK, TABLE, "dataset.sheet=2"),
    (ARRAYS, TABLE, "dataset.rows=1000 dataset.test_rows=0 dataset.features=3"),
    (ARRAYS, TABLE, "dataset.classes=3 dataset.labels=noise"),
    (PARQUET, OWN_PARTS, "dataset.validation_fraction=0.2 dataset.test_fraction=0"),
    (TABLE, NONE_HELD, "dataset.split=random dataset.split_seed=1"),
    (NUMBERS, ARRAYS, "dataset.find_slips=false task.non_negative=false"),
    (ARRAYS, NUMBERS, "task.label_smoothing=0.1 task.calibrate=true task.class_weights=balanced"),
    (ARRAYS, NUMBERS, "task.costs={0:1,1:2} task.positive=1"),
    (ARRAYS, TABLE, "task.threshold=0.3"),
    (f"{ARRAYS} task.label_smoothing=0.1", ARRAYS, "task.smooth_towards=common"),
    (f"{NUMBERS} task.loss=huber", NUMBERS, "task.huber_delta=2"),
    (f"{NUMBERS} task=quantile", NUMBERS, "task.quantiles=[0.2]"),
    (ARRAYS, FLAT, "model.block=gated model.activation=tanh model.dropout=0.1 model.norm=layer"),
    (ARRAYS, FLAT, "model.activation_l1=1 model.activation_l2=1"),
    (f"{ARRAYS} model.weight_init=normal", ARRAYS, "model.weight_stddev=0.05"),
    (f"{ARRAYS} model.bias_init=normal", ARRAYS, "model.bias_stddev=1"),
    (ARRAYS, f"{ARRAYS} model.bias=false", "model.bias_init=prior model.bias_l1=1 model.bias_l2=1"),
    (f"{ARRAYS} model.folds=2", ARRAYS,
     "model.held_rows=9 model.folds_decay=0.5 model.tested_folds=last sweep.placement=stacked"),
    (TABLE, WORDS, "model.standardise=true model.smooth_clip=3 model.bins=4"),
    (f"{TABLE} model.bins=4", TABLE,
     "model.bins_l1=1 model.number_embedding=2 model.embedding_rate=2"),
    (f"{TABLE} model.input_scale=true", TABLE, "model.scale_l1=1 model.scale_rate=2"),
    (EMBEDDED, TABLE, "model.category_l2=1 model.category_rate=2 model.category_embedding=2"),
    (f"{ARRAYS} optimizer.schedule=inverse_time", ARRAYS, "optimizer.decay=0.1"),
    (f"{ARRAYS} optimizer=sgd", ARRAYS, "optimizer.momentum=0.9"),
    (ARRAYS, f"{ARRAYS} optimizer=lion", "optimizer.nesterov=true optimizer.epsilon=0.1"),
    (ARRAYS, f"{ARRAYS} optimizer=sgd", "optimizer.beta1=0.5 optimizer.beta2=0.5"),
    (ARRAYS, f"{ARRAYS} trainer.epochs=2", "trainer.steps=10 trainer.steps_growth=0.5"),
    (ARRAYS, f"{ARRAYS} trainer.batch_size=8",
     "trainer.batches=2 trainer.smallest_batch=2 trainer.largest_batch=99"),
    (ARRAYS, NO_VALIDATION, "trainer.patience=3 trainer.monitor=accuracy trainer.keep=best"),
    (ARRAYS, f"{ARRAYS} trainer.max_steps=9", "trainer.log_every=10"),
    (NUMBERS, ARRAYS, "task.scale_targets=false"),
    (ARRAYS, FLAT, "model.mup_width=8 model.width_growth=0.5"),
    (f"{ARRAYS} optimizer.schedule=step", ARRAYS, "optimizer.milestones=[0.3] optimizer.gamma=0.5"),
    (None, ARRAYS, "sweep.fail_fast=true sweep.workers=1 sweep.search=[seed=1]"),
]  # fmt: skip
# These act on any run, or are checked against the data or the model where they are read.
ALWAYS = """
    dataset.name dataset.path dataset.loader dataset.target dataset.validation_path
    dataset.test_path dataset.folds dataset.fold dataset.train_rows dataset.label_noise
    dataset.scaling dataset.memory_gb task.name task.output task.loss
    model.input_dropout model.weight_l1 model.weight_l2 model.max_norm model.non_negative
    model.init_from model.freeze model.members model.kinds model.folds model.rate_multiplier
    model.input_scale model.column_dropout optimizer.name optimizer.options optimizer.learning_rate
    optimizer.weight_decay optimizer.schedule optimizer.warmup optimizer.averaging
    optimizer.clip_norm trainer.epochs trainer.max_steps trainer.batch_size trainer.require
    trainer.baseline trainer.hosts trainer.host trainer.coordinator
    trainer.device trainer.devices trainer.precision trainer.diagnostics trainer.tensorboard
    trainer.mlflow seed tags dataset.augment dataset.transform task.objective task.metrics
    task.outputs model.network trainer.eval_every trainer.snapshot_every options
"""


def keys_of(values):
    return {each.partition("=")[0] for each in values.split()}


@functools.cache
def planned(where):
    return build_experiment(config(*where.split()), DataCache())


def unused(where, values, command="run"):
    """The values are laid over a planned run, so that no column that they name has to exist."""
    (situation,) = situations(planned(where), command)
    composer = Composer(values.split(), base=situation.config)
    return unused_settings(replace(situation, config=composer.config(composer.first))).keys()


def test_every_key_is_accounted_for():
    conditional = set().union(*(keys_of(values) for *_, values in CONDITIONAL))
    conditional.add("model.weight_init")  # It is unused only after model.init_from.
    conditional |= {"model.hidden", "model.bias", "model.keep_zeros"}  # See test_hooks.py.
    assert sorted([*conditional, *ALWAYS.split()]) == sorted(SETTINGS)
    assert not any(SETTINGS[key].marks["needs"] for key in ALWAYS.split())


@pytest.mark.slow
def test_a_setting_is_unused_just_where_it_has_no_effect():
    for name, seed in (("t", 0), ("v", 1), ("w", 2)):
        churn(f"{name}.csv", 40, seed)
        pl.read_csv(f"{name}.csv").write_parquet(f"{name}.parquet")
    pl.read_csv("t.csv").write_excel("t.xlsx")
    pl.read_csv("t.csv").select("plan", "y").write_csv("words.csv")
    for acts, rests, values in CONDITIONAL:
        assert unused(rests, values) == keys_of(values), rests
        assert not (unused(acts, values) if acts else unused(rests, values, "search")), acts


@pytest.mark.parametrize(
    "typed",
    [
        "dataset=penguins dataset.rows=1000",
        "trainer.steps=100",
        "model.weight_stddev=0.1",
        "optimizer.decay=0.1",
        "dataset.numeric=[a]",
        "-m model.weight_stddev=0.1,0.2",
    ],
)
def test_the_commands_refuse_them(typed):
    key = typed.split()[-1].partition("=")[0]
    assert key in refused("train", "dataset=random", *SMALL, *typed.split())


def test_nesterov_needs_momentum_and_may_be_unused_in_a_file():
    assert unused(f"{ARRAYS} optimizer=sgd", "optimizer.nesterov=true")
    assert not unused(f"{ARRAYS} optimizer=momentum", "optimizer.nesterov=true")
    mlpx("inspect", *RANDOM, "optimizer=nesterov", "optimizer.momentum=0")
    assert not config("experiment=multiclass_nesterov", "optimizer=adam").optimizer.nesterov


def test_inspect_says_what_an_experiment_overrules():
    assert (
        "wins over model=perceptron" in mlpx("inspect", "experiment=smoke", "model=perceptron").err
    )


def test_activation_penalties_need_a_hidden_layer_that_learns():
    assert unused(f"{ARRAYS} model.freeze=[1,2]", "model.activation_l1=1")
    assert not unused(f"{ARRAYS} model.freeze=[1]", "model.activation_l1=1")


def test_turning_off_what_is_off_is_no_mistake():
    assert not unused(
        FLAT, "model.dropout=0 optimizer.momentum=0 dataset.numeric=[] dataset.sheet=null"
    )
    assert not unused(NO_VALIDATION, "trainer.patience=null trainer.keep=last")


@pytest.mark.slow
def test_it_is_enough_to_act_on_one_trial_or_on_the_earlier_run():
    tiny = (*RANDOM, "trainer.epochs=1")
    told = mlpx("train", "-m", *tiny, "optimizer=adam,sgd", "optimizer.momentum=0.5").err
    assert "optimizer.momentum has no effect on trial 0: adam takes no such setting" in told
    run = train(*tiny, "model.weight_init=normal", "model.weight_stddev=0.2")
    again = "--from", run, "model.weight_init=he_normal"
    train(*again)
    mlpx("train", "-m", *again)
    assert "weight_stddev has no effect" in refused("train", *again, "model.weight_stddev=0.3")
