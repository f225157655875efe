"""What is said to the user, made fit to show, and written without blocking."""
