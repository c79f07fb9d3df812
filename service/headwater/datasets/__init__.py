"""Pictures of a data set's columns."""
