"""The drivers: functions that open a level, run the user's function in it, and read the result."""
