- insert:
    - name: one-shot
# A one-shot run keeps the title from its first prompt, and spends no request on a better one.
- id: session-title-model
  disabled: true
