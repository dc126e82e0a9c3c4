"""Staged jobs: an external merge sort by target key, so that each key is written once, by one partition.

Each `stage` task writes sorted files and an index of their row groups. Each `partition` task takes a
range of keys, chosen from the indexes so that the ranges are even, and merges its part of every file.
"""
