"""What a fitted search shows in a notebook, above scikit-learn's diagram."""

from typing import Any

from banditune.reports.leaderboard import NAME_WIDTH, format_score
from banditune.reports.standings import Standings
from banditune.reports.tables import counted, html_notes, html_table, shorten

# Arms, and families, shown: the summary should fit on a screen together with the diagram.
ROWS_SHOWN = 5


def summary_html(search: Any) -> str:
    """Return the winner, what was spent, the leading arms and the leading families."""
    standings = Standings(search)
    seconds = standings.history[-1]["elapsed"] if standings.history else 0
    spent = (
        f"{standings.describe_spending()} in {seconds:,.1f} s. Stop reason: {search.stop_reason_}."
    )
    if standings.winner is None:
        return html_notes(["No arm was scored on every fold, so there is no winner.", spent])
    winner = (
        f"Winner: {search.best_name_}, with {standings.metric} {format_score(search.best_score_)} "
        f"over {counted(standings.n_splits, 'fold')}."
    )
    if len(standings.ranked) > 1:
        winner += " As the best of several, that is optimistic."
    html = html_notes([winner, spent]) + search.leaderboard(top=ROWS_SHOWN)._repr_html_()
    # Where each family is one arm, the leaderboard has said it all.
    if 1 < len(search.allocation_) < len(standings.mean):
        html += _families_html(standings)
    return html


def _families_html(standings: Standings) -> str:
    allocation = standings.search.allocation_
    rows = [["family", "arms", "fits", "seconds", "best score"]]
    for name in standings.ranked_families[:ROWS_SHOWN]:
        spent = allocation[name]
        figures = [f"{spent['arms']:,}", f"{spent['fits']:,}", f"{spent['seconds']:,.1f}"]
        rows.append([shorten(name, NAME_WIDTH), *figures, format_score(spent["best_score"])])
    hidden = len(allocation) - ROWS_SHOWN
    return html_table(rows, [f"allocation_ has {hidden:,} more."] if hidden > 0 else [])
