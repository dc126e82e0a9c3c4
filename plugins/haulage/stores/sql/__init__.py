"""What SQL databases share: paging by key, cutting ranges, and comparing a batch with a table."""
