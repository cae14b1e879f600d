"""What is wrong with a server, whose fault it is, and the fix."""
