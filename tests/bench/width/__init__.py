"""Large inputs on dsh, each at two sizes and through every door that reaches it."""
