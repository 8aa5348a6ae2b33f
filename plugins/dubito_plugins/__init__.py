"""The built-in plugins, registered by entry point exactly like anyone else's."""
