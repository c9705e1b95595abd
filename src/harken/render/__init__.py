"""Turns the API's records into text: tables, Markdown and JSON."""
