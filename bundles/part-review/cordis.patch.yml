# Rows of the base bundle.
- insert:
    - name: review
    - name: snapshots
