"""Turn production bugs traced in Langfuse into private, replayable regression cases."""
