"""`vaws.doctor`: what on a live cluster would get in the way of verification."""
