"""Rankings of runs, and the settings in which they differ. It reads run folders only."""
