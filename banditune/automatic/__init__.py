"""The automatic estimators: from a raw table to an ensemble, within one budget."""
