"""Rows of text as a table, for a terminal or a notebook. The first row is the header."""

from collections.abc import Collection, Sequence
from html import escape

Rows = Sequence[Sequence[str]]


def shorten(text: str, width: int) -> str:
    """Fit text on one line, cutting out the middle: long names mostly differ at their ends."""
    text = " ".join(text.split())
    if len(text) <= width:
        return text
    head = width // 2
    return f"{text[:head]}…{text[head + 1 - width :]}"


def counted(number: int, noun: str) -> str:
    """Return, for example, "1 arm" or "2,000 arms"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def signed(value: float) -> str:
    """Return a difference to two digits, with no exponent at everyday sizes."""
    return f"{float(f'{value:.2g}'):+,.10g}" if value else "0"


def text_table(rows: Rows, notes: Sequence[str] = (), left: Collection[int] = (0,)) -> str:
    """Return aligned columns, flush right but for those in `left`, with the notes below."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(width) if column in left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]
    return "\n".join([*lines, "", *notes] if notes else lines)


def html_table(rows: Rows, notes: Sequence[str] = (), left: Collection[int] = (0,)) -> str:
    """Return the same as `text_table`, in HTML."""

    def line(row: Sequence[str], tag: str) -> str:
        cells = (
            f'<{tag} style="text-align:{"left" if column in left else "right"}">'
            f"{html_text(cell)}</{tag}>"
            for column, cell in enumerate(row)
        )
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(line(row, "td") for row in rows[1:])
    table = f"<table><thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"
    return table + html_notes(notes)


def html_notes(notes: Sequence[str]) -> str:
    """Return lines of text as a paragraph."""
    return f"<p>{'<br>'.join(map(html_text, notes))}</p>" if notes else ""


def html_text(text: str) -> str:
    """Escape text. Dollar signs get elements of their own, or a notebook would typeset them."""
    return escape(text).replace("$", "<span>$</span>")
