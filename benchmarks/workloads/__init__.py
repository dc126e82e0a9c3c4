"""Generated data. The same row count always gives the same rows."""
