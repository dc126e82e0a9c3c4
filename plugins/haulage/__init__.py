"""Move very large tables between databases, and prove that they arrived."""
