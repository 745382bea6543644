"""Many runs: grids, searches and launchers."""
