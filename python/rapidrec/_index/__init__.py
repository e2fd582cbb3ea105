"""Saved indexes: one file that lists the blocks of a whole dataset."""
