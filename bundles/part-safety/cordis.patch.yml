# Rows of the base bundle.
- id: world
  insert:
    - name: sandbox-local
    - name: subprocess-local
- insert:
    - name: approval
    - name: safety
    - name: shell-bash
    - name: jobs
    - name: tool-bash
    - name: tool-jobs
    - name: spill
