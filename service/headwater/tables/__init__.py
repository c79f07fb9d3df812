"""One reader for every route: files and inline rows become typed tables."""
