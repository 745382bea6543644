"""From rows to a network's inputs. There is one encoder for tables, and one for arrays."""
