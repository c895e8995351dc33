# Rows of the base bundle.
- insert:
    - name: tool-web-fetch
