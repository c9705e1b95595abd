"""The MCP server: read-only tools over `History`, on stdio."""
