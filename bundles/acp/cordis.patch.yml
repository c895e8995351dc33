- insert:
    - name: acp-server
    - name: hot-reload
# ACP has no request for free-form questions, so the model asks in its reply.
- id: tool-ask-user
  disabled: true
