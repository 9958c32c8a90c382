"""Labelled, frozen results."""
