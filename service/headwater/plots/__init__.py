"""Arrays in, figure out. matplotlib is imported when the first picture is drawn."""
