"""The process in which a backend runs, and both ends of the channel to it."""
