"""The plugins that ship with lampinn. They use only its public API."""
