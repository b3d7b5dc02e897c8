"""The base of every mode: specs, levels, `bind` and broadcasting. It knows no op and no NumPy protocol."""
