"""Requests and replies, shared by the API, the worker and the client."""
