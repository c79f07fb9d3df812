"""Running a text operation over a stored data set."""
