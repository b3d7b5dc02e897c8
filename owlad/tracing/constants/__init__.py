"""Plain arrays whose owner may change them: copies, checksums, and loans that notice a change."""
