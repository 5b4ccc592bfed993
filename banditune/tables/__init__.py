"""Reads raw tables: how each column is written, what it holds, and the features made of it."""
