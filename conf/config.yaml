# Later groups win over earlier ones, and the command line wins over all.
# Every setting and its default is in docs/configuration.md.
defaults:
  - _self_
  - task: auto
  - trainer: default
  - optimizer: adam
  - model: null  # Follows the data: mnist_mlp for digits, tabular for tables, mlp for arrays.
  - dataset: null  # file if there is a dataset.path, else mnist.
  - experiment: null
  - override hydra/launcher: mlpx
  - override hydra/job_logging: none

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_${mlpx_unique:}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_sweep_${mlpx_unique:}
  job:
    name: mlpx
  output_subdir: null  # A run's config.yaml is its whole record.
