"""Starter files, and the pages and schemas that a contract's author asks for."""
