"""A score for a subset, from its moments."""
