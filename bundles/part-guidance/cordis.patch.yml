# Rows of the base bundle.
