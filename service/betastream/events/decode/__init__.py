"""The readers that find a mapping's fields in a record's bytes.

Start with `documents.py`, the plain reader, which defines what a record means. `decoder.py` chooses between it and two
faster readers that give the same values.
"""
