"""Where data, learning and run folders meet."""
