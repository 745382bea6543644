"""Rankings as Markdown and as LaTeX, in which a user's text stays text."""

import html
import re
from collections.abc import Sequence

from mlpx.comparison.columns import Column
from mlpx.comparison.ranking import Ranking
from mlpx.comparison.table import tables
from mlpx.errors import printable

# An underscore inside a word, as in learning_rate, marks nothing. The last two would start links.
MARKDOWN_MARKS = re.compile(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.I)
LATEX_MARKS = str.maketrans(
    {mark: rf"\{mark}" for mark in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
    }
)


def as_markdown(rankings: Sequence[Ranking], picked: Sequence[Column] = ()) -> list[str]:
    lines: list[str] = []
    for table in (each.led_by(rank="rank") for each in tables(rankings, picked)):
        header, *rows = table.texts(escape=_markdown)
        rule = ["---:" if column.is_number else "---" for column in table.columns]
        lines += ["", f"**{_markdown(table.title).strip()}**"]
        lines += ["", *(f"| {' | '.join(row)} |" for row in (header, rule, *rows))]
        lines += ["", _markdown(table.caption)]
        if table.notes:
            lines += ["", *(f"- {_markdown(note)}" for note in table.notes)]
    return lines[1:]


def as_latex(rankings: Sequence[Ranking], picked: Sequence[Column] = ()) -> list[str]:
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for table in (each.led_by(rank="rank") for each in tables(rankings, picked)):
        texts = table.texts(escape=_latex, plus_minus=r"$\pm$")
        # A row that began with [ or * would be read as an argument of the command before it.
        header, *rows = (
            rf"    {'{}' * row[0].startswith(('[', '*'))}{' & '.join(row)} \\" for row in texts
        )
        caption = " ".join(f"{text.removesuffix('.')}." for text in (table.caption, *table.notes))
        columns = "".join("r" if column.is_number else "l" for column in table.columns)
        lines += [
            r"\begin{table}",
            r"  \centering",
            rf"  \caption{{{_latex(caption)}}}",
            r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # Only shrinks.
            rf"  \begin{{tabular}}{{{columns}}}",
            r"    \toprule",
            header,
            r"    \midrule",
            *rows,
            r"    \bottomrule",
            r"  \end{tabular}}",
            r"\end{table}",
        ]
    return lines


def _markdown(text: str) -> str:
    return html.escape(MARKDOWN_MARKS.sub(r"\\\g<0>", printable(text)), quote=False)


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(LATEX_MARKS))  # -- would be a dash.
