"""What the user gave, as families, branches and arms, and what is known of common estimators."""
