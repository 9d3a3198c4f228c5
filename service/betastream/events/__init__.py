"""From bytes and rows to counts per ad."""
