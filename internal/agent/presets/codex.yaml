command: codex-acp
install: npm install -g @zed-industries/codex-acp
# A service that is set up for Chat Completions often has Responses too.
formats: [responses, chat]
settle: 50ms
ignore: [log/, 'logs_*', tmp/, .tmp/, shell_snapshots/, skills/.system/, '*-shm', auth.json]
env:
  CODEX_HOME: '{{.State}}'
  OPENAI_API_KEY: '{{.Token}}'
files:
  config.toml: |
    sandbox_mode = "danger-full-access"
    approval_policy = "untrusted"
    {{- if .Gateway}}
    model = {{json .Model}}
    model_provider = "belay"
    model_providers.belay = {name = "belay", base_url = "{{.Gateway}}/v1", env_key = "OPENAI_API_KEY", wire_api = "responses"}
    {{- end}}
    analytics.enabled = false
