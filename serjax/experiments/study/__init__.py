"""`serjax study`: many systems that share stages, and their table."""
