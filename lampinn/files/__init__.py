"""Plain readers and writers."""
