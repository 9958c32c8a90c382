"""From a formula or arrays to complete, coded rows."""
