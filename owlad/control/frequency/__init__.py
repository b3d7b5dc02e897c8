"""Results that are found along the frequency axis: peaks and stability margins."""
