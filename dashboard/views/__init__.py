"""Pages and exports. They read the database, and never call a cluster."""
