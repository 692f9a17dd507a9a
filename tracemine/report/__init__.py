"""What people read: terminal output, HTML, Markdown and JUnit."""
