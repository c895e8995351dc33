# Rows of the base bundle.
- insert:
    - name: instructions
    - name: skills
    - name: todos
    - name: plan-mode
    - name: goals
    - name: repeat-reminder
    - name: run-limits
