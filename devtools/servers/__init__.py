"""Real servers on loopback, one module each. Use any of them as a context manager."""
