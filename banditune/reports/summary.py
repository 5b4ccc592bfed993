"""What a fitted search shows in a notebook, above scikit-learn's diagram."""

from banditune.reports.leaderboard import NAME_WIDTH, Leaderboard, format_score
from banditune.reports.naming import as_keywords
from banditune.reports.standings import Standings
from banditune.reports.tables import counted, html_notes, html_table, shorten

# Arms, and families, shown: the summary should fit on a screen together with the diagram.
ROWS_SHOWN = 5


def summary_html(standings: Standings) -> str:
    """Return the winner, what was spent, the leading arms and the leading families."""
    source, arm = standings.source, standings.winner
    seconds = standings.history[-1]["elapsed"] if standings.history else 0
    spent = (
        f"{standings.describe_spending()} in {seconds:,.1f} s. Stop reason: {source.stop_reason}."
    )
    if arm is None:
        return html_notes(["No arm was finished, so there is no winner.", spent])
    score = format_score(standings.sign * standings.mean[arm])
    winner = (
        f"Winner: {standings.families[arm]}, with {standings.metric} {score} "
        f"over {counted(standings.n_splits, source.fold)}."
    )
    if len(standings.ranked) > 1:
        winner += " As the best of several, that is optimistic."
    keywords = ", ".join(as_keywords(standings.params[arm], exact=True))
    html = html_notes([winner, *[f"Its parameters: {keywords}"] * bool(keywords), spent])
    html += Leaderboard(standings, None, ROWS_SHOWN, per_family=False)._repr_html_()
    # Where each family is one arm, the leaderboard has said it all.
    if 1 < len(standings.allocation) < len(standings.mean):
        html += _families_html(standings)
    return html


def _families_html(standings: Standings) -> str:
    allocation = standings.allocation
    rows = [["family", "arms", f"{standings.source.fit}s", "seconds", "best score"]]
    for name in standings.ranked_families[:ROWS_SHOWN]:
        spent = allocation[name]
        figures = [f"{spent['arms']:,}", f"{spent['fits']:,}", f"{spent['seconds']:,.1f}"]
        best = format_score(standings.sign * spent["best_score"])
        rows.append([shorten(name, NAME_WIDTH), *figures, best])
    hidden = len(allocation) - ROWS_SHOWN
    return html_table(rows, [f"allocation_ has {hidden:,} more."] if hidden > 0 else [])
