- insert:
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
