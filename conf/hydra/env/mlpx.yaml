# @package _global_
# Where mlpx differs from Hydra's defaults. A primary config of the user's gets these too.
defaults:
  - override /hydra/launcher: mlpx
  - override /hydra/job_logging: none

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_${mlpx_unique:}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_sweep_${mlpx_unique:}
  job:
    name: mlpx
  sweeper:
    params: {}  # Hydra has null here, and crashes when a command line adds to that.
