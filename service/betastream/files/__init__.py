"""Exports and logs, read by the same rules as a stream.

`reading.py` is the way in. It takes chunks of rows from `sheet.py` for tables, or from `json_rows.py` for JSON and
for what `parquet_rows.py` gives. It joins them in `joining.py`, and sums them for each ad. `loading.py` adds those sums
to the store.
"""
