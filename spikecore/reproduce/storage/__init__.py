"""Rows on disk and in executed notebooks, and what ties them to their code."""
