"""Find the derivatives that rest on a convention, because they were taken exactly at a kink or a jump."""
