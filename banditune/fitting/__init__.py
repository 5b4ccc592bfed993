"""Turns an order for a fit into scores."""
