"""Scores as the API and the command line show them."""
