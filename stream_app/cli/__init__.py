"""The `treewire` command: one module per subcommand."""
