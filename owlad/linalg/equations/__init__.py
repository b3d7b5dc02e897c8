"""The Sylvester, Lyapunov and Riccati equations, differentiated implicitly."""
