"""Files, as people save them, become typed columns in DuckDB. Start at `table.read_table`."""
