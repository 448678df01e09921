"""General helpers that depend on no other package of sarjax."""
