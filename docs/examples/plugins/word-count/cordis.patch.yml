- insert:
    - id: word-count
      name: process-plugin
      config:
        command: [python3, { $here: plugin.py }]
