# Listeners of equal priority run in the order of their rows.
- insert:
    # Registries and the loop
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
      config:
        - name: disk
        - name: sandbox-local
        - name: subprocess-local
    # Plugins, hooks and MCP servers start on this machine even then.
    - id: host
      group: true
      isolate: { subprocess: true }
      config:
        - { id: host-subprocess, name: subprocess-local }
        - name: host-processes

    # Models
    - id: deepseek
      name: llm-route
      config:
        label: DeepSeek
        dialect: deepseek
        baseUrl: { $env: DEEPSEEK_BASE_URL, default: "https://api.deepseek.com" }
        credential: DEEPSEEK_API_KEY
        priority: 10
        model: deepseek-flash
        defaults:
          contextWindow: 1000000
          maxOutputTokens: 128000
          efforts: ["off", low, high, max]
          effort: high
        models:
          deepseek-flash: { images: true }
          deepseek-v4-pro: {}
    - id: anthropic
      name: llm-route
      config:
        label: Anthropic
        api: messages
        baseUrl: { $env: ANTHROPIC_BASE_URL, default: "https://api.anthropic.com" }
        credential: ANTHROPIC_API_KEY
        priority: 20
        model: claude-sonnet-5-5
        defaults:
          contextWindow: 1000000
          maxOutputTokens: 64000
          images: true
          efforts: [low, medium, high, xhigh, max]
        models:
          claude-sonnet-5-5: { effort: high }
          claude-opus-5-5: { effort: medium }
          claude-haiku-5-5: { efforts: ["off", low, medium, high, xhigh, max], effort: medium }
          claude-haiku-4-5: { contextWindow: 200000, efforts: [] }
    - id: openai
      name: llm-route
      config:
        label: OpenAI
        api: responses
        baseUrl: { $env: OPENAI_BASE_URL, default: "https://api.openai.com/v1" }
        credential: OPENAI_API_KEY
        priority: 30
        model: gpt-6.2-sol
        defaults:
          contextWindow: 922000
          images: true
          efforts: [low, medium, high, xhigh, max]
        models:
          gpt-6.2-sol: { effort: medium }
          gpt-6.3-astra: { effort: medium }
          gpt-6.1-terra: { efforts: ["off", low, medium, high, xhigh, max], effort: medium }
          gpt-6-luna: { efforts: ["off", low, medium, high, xhigh, max], effort: medium }
    - id: openrouter
      name: llm-route
      config:
        label: OpenRouter
        dialect: openrouter
        baseUrl: { $env: OPENROUTER_BASE_URL, default: "https://openrouter.ai/api/v1" }
        credential: OPENROUTER_API_KEY
        priority: 40
        model: deepseek/deepseek-v4-flash
        modelLists: [models]
        defaults:
          efforts: [low, medium, high]
    - id: ollama
      name: llm-route
      config:
        label: Ollama
        baseUrl: { $env: OLLAMA_BASE_URL, default: "http://127.0.0.1:11434/v1" }
        priority: 50
        # Ollama cuts a long prompt without a word, and only the second list tells its window.
        modelLists: [models, ../api/ps]
        modelLoader: ../api/generate
    - id: llama-cpp
      name: llm-route
      config:
        label: llama.cpp
        baseUrl: { $env: LLAMA_CPP_BASE_URL, default: "http://127.0.0.1:8080/v1" }
        priority: 60
        modelLists: [models]
        extraBody: { parallel_tool_calls: true }
    - name: llm-replay
    - name: model-commands
    - name: model-meter
    - name: tool-read-image

    # Stored sessions
    - name: session-store
    - name: session-store-commands
    - name: session-title
    - name: session-title-model
    - name: compaction
    - name: telemetry

    # Files and buffers
    - name: documents
    - name: fs
    - name: tool-files
    - name: tool-search
    - name: read-before-edit
    - name: edit-feedback
    - name: editor-context
    - name: mentions

    # Commands and safety
    - name: approval
    - name: safety
    - name: shell-bash
    - name: jobs
    - name: tool-bash
    - name: tool-jobs
    - name: spill

    # Keys, questions, terminals and language servers
    - name: credentials
    - name: questions
    - name: tool-ask-user
    - name: terminals
    - name: tool-terminal
    - name: lsp
      config:
        servers:
          clangd:
            command: [clangd]
            extensions: {c: c, h: c, cc: cpp, cpp: cpp, cxx: cpp, hh: cpp, hpp: cpp}
          gopls:
            command: [gopls]
            extensions: {go: go}
          pyright:
            command: [pyright-langserver, --stdio]
            extensions: {py: python, pyi: python}
          rust-analyzer:
            command: [rust-analyzer]
            extensions: {rs: rust}
          typescript:
            command: [typescript-language-server, --stdio]
            extensions: {ts: typescript, tsx: typescriptreact, js: javascript, jsx: javascriptreact, mjs: javascript}
    - name: tool-lsp

    # Review and rewind
    - name: review
    - name: snapshots

    # What steers the work
    - name: instructions
    - name: skills
    - name: todos
    - name: plan-mode
    - name: goals
    - name: repeat-reminder
    - name: run-limits

    # Presets, subagents and the web
    - name: presets
      config:
        default: { $env: DSH_PRESET }
    - name: subagents
    - name: subagent-children
      config:
        withheldTools: [ask_user_question, exit_plan_mode, create_goal, update_goal]
    - name: subagent-acp
    - name: tool-subagent
    - name: tool-web-fetch
