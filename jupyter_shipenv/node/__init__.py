"""What runs in the container: the standard library alone, on Python 3.8 and later."""
