"""The named commands. A first argument that is one of these names is never a path."""

COMMAND_MODULES = {
    "apply": "autofix.cli.apply",
    "bot": "autofix.cli.bot",
    "explain": "autofix.cli.runtime",
    "rules": "autofix.cli.rules",
    "run": "autofix.cli.runtime",
    "server": "autofix.cli.server",
    "verify": "autofix.cli.runtime",
}
"""Each module has `register(app)`, and is imported only when one of its commands is called."""
