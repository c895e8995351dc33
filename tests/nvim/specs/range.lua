local Editor = require('support.editor')
local Model = require('support.model')

return function(test)
  test('a preset is picked, and a plan, todos, a subagent and a goal show in the chat', function()
    local editor = Editor.start({ columns = 160, rows = 60 })
    for _, preset in ipairs({ 'minimal', 'default' }) do
      editor:keys(':Dsh /preset<CR>')
      editor:pick(preset)
      editor:becomes("require('dsh').status().controls.preset", preset)
    end

    local todos = {
      { content = 'Find the callers', status = 'completed' },
      { content = 'Rename them', status = 'in_progress' },
    }
    editor.model:script({
      Model.calls('exit_plan_mode', { plan = '## Steps\n\n1. Find **all** callers' }),
      Model.calls('subagent', { description = 'Find callers', prompt = 'Look' }),
      'There are two.',
      Model.calls('todo_write', { todos = todos }),
      'Under way.',
    })
    editor:keys(':Dsh /plan Rename total<CR>')
    editor:sees('Steps', 'ga allow')
    editor:lua("require('dsh.answers').answer(require('dsh.conversation').newest_pending(), 'allowed-once')")
    editor:sees('Under way.')
    editor.model:script({ Model.calls('update_goal', { status = 'complete', note = 'The tests pass.' }), 'All done.' })
    editor:keys(':Dsh /goal Make the tests pass<CR>')
    editor:sees('Find callers', 'Rename them', 'Goal complete', 'All done.')
  end)
end
