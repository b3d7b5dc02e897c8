"""Maths functions without branches or tables, which any compiler can inline into a loop and vectorise."""
