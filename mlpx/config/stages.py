"""The stages of a run. The schema marks each setting with the stage that it affects.

Code that needs a set of settings, such as those that a resumed run may change, asks for stages.
"""

from enum import Flag, auto


class Stage(Flag):
    """The stages, in the order in which a run goes through them."""

    ORIGIN = auto()  # Which dataset it is, if not a file.
    PATH = auto()  # Where its files are.
    GENERATOR = auto()  # How the random dataset is drawn.
    LAYOUT = auto()  # Where one particular file has its table.
    FILE = auto()  # How the lines of any file are read.
    CELLS = auto()  # How a single cell is read.
    COLUMNS = auto()  # Each column's type and role.
    TARGET = auto()  # What is predicted.
    SCHEME = auto()  # Whether rows are held out at random, by group or by time.
    HOLDOUT = auto()  # How many rows are held out, and which.
    CROSS_FITTING = auto()  # The folds of a cross-fitted model.
    SUBSET = auto()  # Which training rows and labels are used.
    ENCODING = auto()  # How rows become a network's inputs.
    LOSS = auto()  # How targets become a loss, and outputs become probabilities.
    ARCHITECTURE = auto()  # What a network's weights mean.
    TRAINING = auto()  # How the weights are fitted. A setting without a mark has this one.
    LENGTH = auto()  # When training stops.
    DEVICE = auto()  # Where it runs.
    DECISION = auto()  # How probabilities become predictions. This can change after training.
    REPEAT = auto()  # Runs that differ only in these are repeats of one experiment.
    BOOKKEEPING = auto()  # Logs, tags and scheduling, which change no result.

    LOADING = ORIGIN | PATH | GENERATOR | LAYOUT | FILE | CELLS | COLUMNS | TARGET | SCHEME
    PREPARING = LOADING | HOLDOUT | CROSS_FITTING | SUBSET | ENCODING | LOSS | DECISION
    READING = LAYOUT | FILE | CELLS
    SPLIT = SCHEME | HOLDOUT
    RESUMABLE = LENGTH | DEVICE | PATH
    INCIDENTAL = DEVICE | BOOKKEEPING  # These change no more than the rounding.
