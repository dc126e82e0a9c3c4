"""Rows in flight: their logical types, and conversions that are exact or say why not."""
