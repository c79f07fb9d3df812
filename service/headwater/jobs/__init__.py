"""The job queue and the context that a job runs in."""
