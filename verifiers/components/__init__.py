"""One module per kind of component, behind the interface in `base`."""
