- id: llm-replay
  config:
    session: embedded:bundles/demo/replies.jsonl
    paceMs: 15
- id: one-shot
  config:
    # The command chooses the recording even where the settings name another default model.
    task: /replay embedded:bundles/demo/replies.jsonl
    intro: |
      This is a demo. Only the model's replies are recorded: they are a script, so no key is needed.
      The search, the edit and the commands are real. They run in a scratch folder, which is then removed.

      Task: The timesheet test fails. Find out why, and fix it.
    scratch:
      timesheet.sh: |
        # Adds up hours worked.

        # Prints the minutes from midnight to a time such as 13:45.
        to_minutes() {
          local hours=${1%:*} minutes=${1#*:}
          echo $((hours * 60 + minutes))
        }

        # Prints the length of a shift, given its start and end, as H:MM.
        shift_length() {
          local start end
          start=$(to_minutes "$1") && end=$(to_minutes "$2") || return
          printf '%d:%02d\n' $(((end - start) / 60)) $(((end - start) % 60))
        }
      test.sh: |
        source ./timesheet.sh

        failed=0
        check() {
          if [ "$(shift_length "$1" "$2")" = "$3" ]; then
            echo "ok    $1-$2 is $3"
          else
            echo "FAIL  $1-$2 should be $3"
            failed=$((failed + 1))
          fi
        }

        check 10:00 12:30 2:30
        check 07:45 16:00 8:15
        check 08:30 17:00 8:30
        check 13:00 17:09 4:09
        echo "$((4 - failed)) of 4 checks pass"
        [ "$failed" -eq 0 ]
# Nothing is stored.
- { id: session-store, disabled: true }
- { id: session-store-commands, disabled: true }
- { id: snapshots, disabled: true }
