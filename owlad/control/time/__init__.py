"""Responses in time, and the measures of a step response."""
