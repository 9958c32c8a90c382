"""The declared error: what the user states, and the error of each row that follows."""
