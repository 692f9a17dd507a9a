"""What runs beside the user's code, in the project's interpreter: Python 3.10 or later, and the standard library."""
