"""Every guess that mlpx makes about data, under one rule: act on what the file declares.

A name, a format, a written label or an exact sum declares something. A mere pattern in the numbers
removes no row, value or column, except a classic missing-value code in the target.
Where both readings are plausible and the result depends on it, a
guess stops the run and names both settings. Each gives a `Guess`, which one setting overrules.
"""
