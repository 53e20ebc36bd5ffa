"""The named commands. A first argument that is one of these names is never a path."""

COMMANDS = {
    "apply": "autofix.cli.apply:apply_patch",
    "bot": "autofix.cli.bot:bot_command",
    "explain": "autofix.cli.runtime:explain_command",
    "rules": "autofix.cli.rules:rules_command",
    "run": "autofix.cli.runtime:run_command",
    "server": "autofix.cli.server:server_command",
    "verify": "autofix.cli.runtime:verify_command",
}
"""A module is imported only when one of its commands is called."""
