"""The dashboard. Only `app`, `guard` and `serving` know the web framework."""
