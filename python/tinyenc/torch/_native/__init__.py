"""The native route: calls into the core, their derivative rules, and the operators for traces."""
