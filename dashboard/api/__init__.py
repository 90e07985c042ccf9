"""/api/v1/: the pages' rows as JSON, in the same scope and with the same filters."""
