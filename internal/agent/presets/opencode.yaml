command: opencode
args: [acp]
install: npm install -g opencode-ai
formats: [anthropic, chat, responses]
settle: 20ms
ignore: [log/, '*-shm', bin/, auth.json]
env:
  XDG_DATA_HOME: '{{.State}}'
  OPENCODE_DISABLE_MODELS_FETCH: '{{if .Gateway}}1{{end}}'
  OPENCODE_DISABLE_DEFAULT_PLUGINS: '{{if .Gateway}}1{{end}}'
  OPENCODE_DISABLE_AUTOUPDATE: '1'
  OPENCODE_DISABLE_LSP_DOWNLOAD: '1'
  # It must ask about every call, for the profile's rules to see them. The requests
  # of its own sub-agents never reach us, and it would wait on them for ever.
  OPENCODE_CONFIG_CONTENT: >-
    {"share": "disabled", "snapshot": false, "permission": {"*": "ask", "task": "deny"}
    {{- if .Gateway}}, "model": {{json (print "belay/" .Model)}}, "enabled_providers": ["belay"],
    "provider": {"belay": {
    "npm": "@ai-sdk/{{if eq .Format "anthropic"}}anthropic{{else if eq .Format "responses"}}openai{{else}}openai-compatible{{end}}",
    "options": {"baseURL": "{{.Gateway}}/v1", "apiKey": "{{.Token}}"},
    "models": { {{json .Model}}: {"attachment": true, "modalities": {"input": ["text", "image"], "output": ["text"]},
    "limit": {"context": {{.Window}}, "output": {{.MaxOutput}} } } } } }
    {{- end}} }
