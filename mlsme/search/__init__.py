"""Ways to visit subsets: lists, branch and bound, and the SCAD path."""
