"""Crosses the solution, and doing nothing, with the habits of real agents."""
