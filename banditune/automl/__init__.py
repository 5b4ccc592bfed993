"""The automatic estimators, and the portfolio of families for a search."""
