"""`lampinn plugins`."""

import typer


def plugins() -> None:
    """List families, clusterers, methods and failed plugins."""
    from lampinn import registry

    rows = [("KIND", "NAME", "PACKAGE")]
    rows += [(entry.kind, entry.name, entry.package) for entry in registry.entries()]
    width = max(len(name) for _, name, _ in rows)
    for kind, name, package in rows:
        typer.echo(f"{kind:<9}  {name:<{width}}  {package}")
    if failures := registry.failures():
        typer.echo("\nFAILED")
        for failure in failures:
            typer.echo(str(failure))
