"""Views: each turns a plan into another that has a length and random access.

This package checks the arguments, makes the first pass, and works out the columns. The core makes the rows.
"""
