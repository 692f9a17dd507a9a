"""The adapters that call the agent under test and serve its recorded tools."""
