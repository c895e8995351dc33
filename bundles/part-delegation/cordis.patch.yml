# Rows of the base bundle.
- insert:
    - name: presets
      config:
        default: { $env: DSH_PRESET }
    - name: subagents
    - name: subagent-children
      config:
        withheldTools: [ask_user_question, exit_plan_mode, create_goal, update_goal]
    - name: subagent-acp
    - name: tool-subagent
