"""One reader for each format of log. `table.py` lists them."""
