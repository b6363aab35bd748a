"""Timings beside other libraries, and the studies whose results the docs quote."""
