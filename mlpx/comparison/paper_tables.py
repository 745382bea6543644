"""Rankings as Markdown and as LaTeX, in which a user's text stays text."""

import html
import re
from collections.abc import Callable, Sequence

from mlpx.comparison.ranking import Ranking
from mlpx.comparison.table import Table, score_text, tables
from mlpx.errors import printable

SPREAD = "Mean and standard deviation over each setting's runs."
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


def as_markdown(rankings: Sequence[Ranking]) -> list[str]:
    lines: list[str] = []
    for table in tables(rankings):
        header, *rows = _cells(table, _markdown, "±")
        rule = ["---:", *["---"] * len(table.keys), *["---:"] * (len(table.scores) + 1)]
        lines += ["", f"**{_markdown(table.title).strip()}**", ""]
        lines += [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
        if notes := _notes(table):
            lines += ["", *(f"- {_markdown(note)}" for note in notes)]
    return lines[1:]


def as_latex(rankings: Sequence[Ranking]) -> list[str]:
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for table in tables(rankings):
        header, *rows = (rf"    {' & '.join(row)} \\" for row in _cells(table, _latex, r"$\pm$"))
        caption = " ".join(f"{text.removesuffix('.')}." for text in (table.title, *_notes(table)))
        columns = "r" + "l" * len(table.keys) + "r" * (len(table.scores) + 1)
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


def _cells(table: Table, escape: Callable[[str], str], plus_minus: str) -> list[list[str]]:
    rows = [
        [
            row.place,
            *map(escape, row.settings),
            *(score_text(*each, plus_minus) for each in row.scores),
            row.runs,
        ]
        for row in table.rows()
    ]
    return [["rank", *map(escape, table.header)], *rows]


def _notes(table: Table) -> list[str]:
    repeated = any(len(candidate.scored) > 1 for candidate in table.ranking.candidates)
    return [SPREAD] * repeated + table.notes


def _markdown(text: str) -> str:
    return html.escape(MARKDOWN_MARKS.sub(r"\\\g<0>", printable(text)), quote=False)


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(LATEX_MARKS))  # -- would be a dash.
