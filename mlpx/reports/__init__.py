"""HTML reports and figures, made from run folders."""
