"""Ready model families that take a table as it comes."""
