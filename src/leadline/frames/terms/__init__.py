"""Evidence that needs no anchor: a map, contact, rewards, endings, and a prior over states."""
