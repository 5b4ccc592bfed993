"""Columns of text as a table, for a terminal or a notebook."""

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape

# Each heading, with the cells below it.
Columns = Mapping[str, Iterable[str]]
# These columns hold words, and are flush left.
WORDS = ("estimator", "family", "params", "strategy", "verdict")


def shorten(text: str, width: int) -> str:
    """Fit text on one line, cutting out the middle: long names mostly differ at their ends."""
    text = " ".join(text.split())
    if len(text) <= width:
        return text
    head = width // 2
    return f"{text[:head]}…{text[head + 1 - width :]}"


def counted(number: int, noun: str) -> str:
    """Return, for example, "1 arm" or "2,000 arms"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def format_score(score: float) -> str:
    """Return a score to four digits or more, with no exponent at everyday sizes."""
    if not math.isfinite(score):
        return "-"
    return f"{score:,.0f}" if 999 < abs(score) < 1e12 else f"{score:#.4g}"


def signed(value: float) -> str:
    """Return a difference to two digits, with no exponent at everyday sizes."""
    return f"{float(f'{value:.2g}'):+,.10g}" if value else "0"


def text_table(columns: Columns, notes: Sequence[str]) -> str:
    """Return aligned columns, with the notes below."""
    padded = []
    for heading, column in columns.items():
        cells = [heading, *column]
        pad, width = str.ljust if heading in WORDS else str.rjust, max(map(len, cells))
        padded.append([pad(cell, width) for cell in cells])
    return "\n".join([*("  ".join(row).rstrip() for row in zip(*padded, strict=True)), "", *notes])


def html_table(columns: Columns, notes: Sequence[str]) -> str:
    """Return the same as `text_table`, in HTML."""
    styles = [f'style="text-align:{"left" if name in WORDS else "right"}"' for name in columns]

    def line(row: Iterable[str], tag: str) -> str:
        cells = zip(styles, map(html_text, row), strict=True)
        return "<tr>" + "".join(f"<{tag} {style}>{text}</{tag}>" for style, text in cells) + "</tr>"

    body = "".join(line(row, "td") for row in zip(*columns.values(), strict=True))
    table = f"<table><thead>{line(columns, 'th')}</thead><tbody>{body}</tbody></table>"
    return table + html_notes(notes)


def html_notes(notes: Sequence[str]) -> str:
    """Return lines of text as a paragraph."""
    return f"<p>{'<br>'.join(map(html_text, notes))}</p>" if notes else ""


def html_text(text: str) -> str:
    """Escape text. Dollar signs get elements of their own, or a notebook would typeset them."""
    return escape(text).replace("$", "<span>$</span>")
