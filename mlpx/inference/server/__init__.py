"""The HTTP server of `mlpx serve`."""
