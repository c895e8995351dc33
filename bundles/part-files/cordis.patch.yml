# Rows of the base bundle.
- insert:
    - name: documents
    - name: fs
    - name: tool-files
    - name: tool-search
    - name: read-before-edit
    - name: edit-feedback
    - name: editor-context
    - name: mentions
- id: world
  insert:
    - name: disk
