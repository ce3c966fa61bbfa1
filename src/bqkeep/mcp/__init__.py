"""The catalog for an AI assistant: read-only tools, served by the Model Context Protocol."""
