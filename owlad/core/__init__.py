"""What every mode rests on: specs, levels, `bind` and broadcasting. It knows no op and no NumPy protocol."""
