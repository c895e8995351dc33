- insert:
    - name: sessions
    - name: agents
    - name: system-prompt
    - name: tools
    - name: llm-adapters
    - name: llm
    - name: commands
    - name: conversation
    - name: agent-loop
    - name: llm-retry
    - name: persona
    - name: chat-nodes
    - name: session-commands
    - name: hooks
    - name: mcp
    # One patch that gives this row the name `world-remote` moves all work to another machine.
    - id: world
      group: true
    # Plugins, hooks and MCP servers start on this machine even then.
    - id: host
      group: true
      isolate: { subprocess: true }
      config:
        - { id: host-subprocess, name: subprocess-local }
        - name: host-processes
