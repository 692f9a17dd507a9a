"""The parts of each stage of the loop. Its five entry points are the modules beside this package."""
