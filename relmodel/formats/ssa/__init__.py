"""Compilers' languages, made of blocks and phis."""
