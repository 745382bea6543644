"""From a table, as people save it, to typed columns."""
