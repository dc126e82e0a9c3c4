"""Haulage timed beside hand-written scripts and other tools. Run it with `./dev bench`."""
