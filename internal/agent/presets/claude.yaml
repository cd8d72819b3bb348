command: claude-agent-acp
install: npm install -g @zed-industries/claude-agent-acp
formats: [anthropic]
# It writes its transcript on a timer of 100 ms.
settle: 200ms
ignore: [debug/, shell-snapshots/, backups/, sessions/, '*.lock', .credentials.json]
env:
  CLAUDE_CONFIG_DIR: '{{.State}}'
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1'
  ANTHROPIC_BASE_URL: '{{.Gateway}}'
  ANTHROPIC_API_KEY: '{{.Token}}'
  ANTHROPIC_MODEL: '{{.Model}}'
  # Or it would hide the bridged tools behind a search.
  ENABLE_TOOL_SEARCH: 'false'
files:
  # It must ask about every call, for the profile's rules to see them.
  settings.json: '{"permissions": {"ask": ["Bash", "Read", "Grep", "Glob", "Task", "Agent", "Edit", "Write", "NotebookEdit", "WebFetch", "WebSearch"]}}'
