"""Real problems, recorded once, on which searches are replayed in simulated time."""
