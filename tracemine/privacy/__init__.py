"""Pure rules that find personal values and invent stand-ins for them."""
