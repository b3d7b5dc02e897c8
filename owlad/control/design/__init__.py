"""Pole placement and operating points."""
