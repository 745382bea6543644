"""What people read: the terminal, rankings and HTML. Reads run folders only."""
