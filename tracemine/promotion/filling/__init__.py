"""`run --record`: adding to a case the results that its agent asked for and that it lacked."""
