"""Everything that uses Hydra: overrides, composition, jobs and launchers."""
