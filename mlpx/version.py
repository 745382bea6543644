"""The version of mlpx."""

import time

IMPORTED_AT = time.time()  # Source files that are newer than this may not be the ones that run.
__version__ = "0.3.0"
