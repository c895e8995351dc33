- insert:
    - name: permission-limit
      config:
        mode: read-only
        refusal: The `ask` preset changes nothing; the user can leave it with /preset.
    - name: tool-mask
      config:
        deny: [write, edit, terminal_*]
    - id: ask
      name: prompt-section
      config:
        text: >-
          This session is for questions, and you cannot change anything. Look at the code, then
          answer. Where a change is called for, show it in your reply.
