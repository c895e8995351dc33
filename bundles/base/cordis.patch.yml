- insert:
    - name: sessions
    - name: agents
    - name: system-prompt
    - name: tools
    - name: llm
    - name: commands
    - name: conversation
    - name: agent-loop
    - name: llm-retry
    - name: persona
    - name: chat-nodes
    - name: session-commands
    # One patch that gives this row the name `world-remote` moves all work to another machine.
    - id: world
      group: true
