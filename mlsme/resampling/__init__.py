"""Analyses that repeat a selection."""
