"""What a fitted search shows in a notebook, above scikit-learn's diagram."""

from banditune.reports.leaderboard import NAME_WIDTH, Leaderboard
from banditune.reports.naming import as_keywords
from banditune.reports.standings import Standings
from banditune.reports.tables import counted, format_score, html_notes, html_table, shorten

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
    notes = [winner, spent]
    if keywords := as_keywords(standings.params[arm], exact=True):
        notes.insert(1, f"Its parameters: {', '.join(keywords)}")
    html = html_notes(notes)
    html += Leaderboard(standings, None, ROWS_SHOWN, per_family=False)._repr_html_()
    # Where each family is one arm, the leaderboard has said it all.
    if 1 < len(standings.allocation) < len(standings.mean):
        html += _families_html(standings)
    return html


def _families_html(standings: Standings) -> str:
    names, hidden = standings.ranked_families[:ROWS_SHOWN], len(standings.allocation) - ROWS_SHOWN
    spent = [standings.allocation[name] for name in names]
    columns = {
        "family": [shorten(name, NAME_WIDTH) for name in names],
        "arms": [f"{row['arms']:,}" for row in spent],
        f"{standings.source.fit}s": [f"{row['fits']:,}" for row in spent],
        "seconds": [f"{row['seconds']:,.1f}" for row in spent],
        "best score": [format_score(standings.sign * row["best_score"]) for row in spent],
    }
    return html_table(columns, [f"allocation_ has {hidden:,} more."] if hidden > 0 else [])
