"""What promotion needs besides its main line, and the lint that guards its cases afterwards."""
