"""A package, so that its `check` and the assembly's are different modules to mypy."""
