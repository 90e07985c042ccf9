"""Whether Kueue manages an object. Its webhooks and its controllers decide separately, so both are computed."""
