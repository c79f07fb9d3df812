"""The job queue, as the API and the worker both see it."""
