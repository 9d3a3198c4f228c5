"""From bytes and rows to counts per ad.

A reader in `decode` finds the raw value of each role in a record. A role is one part of an event, such as its ad, its
time or its type, and the mapping says which field holds it. `interpret.RawEvents` collects those values and turns them
into a table of events, which `counts/fold.py` sums for each ad.
"""
