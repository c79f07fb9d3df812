"""What outlives a process: the database, files, data sets and model versions."""
