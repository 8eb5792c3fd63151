"""Outcomes as text, tables and pictures."""
