"""Synthetic captures for `optui demo`. Nothing here is measured, and every capture says so."""
