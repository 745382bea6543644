# Trains a sweep's or a search's trials on a Dask cluster.
_target_: hydra_plugins.mlpx_launcher.MlpxLauncher
address: null  # The scheduler's, such as tcp://10.0.0.5:8786. With none, a local cluster is started.
workers: null  # The local cluster's processes; by default Dask chooses.
