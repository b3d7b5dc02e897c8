"""Sensitivity reports, with their tables and plots."""
