command: gemini
args: [--acp, '{{if .Model}}--model={{.Model}}{{end}}']
install: npm install -g @google/gemini-cli
formats: [gemini]
# A conversation that it has loaded has each result twice, which the service refuses.
# And loading one in the minute of its start overwrites it.
recap: true
env:
  GEMINI_CLI_HOME: '{{.State}}'
  GEMINI_CLI_NO_RELAUNCH: 'true'
  GEMINI_API_KEY: '{{.Token}}'
  GOOGLE_GEMINI_BASE_URL: '{{.Gateway}}'
files:
  .gemini/settings.json: >-
    {"security": {"auth": {"selectedType": "{{if .Gateway}}gemini-api-key{{else}}oauth-personal{{end}}"}, "folderTrust": {"enabled": false}},
    "privacy": {"usageStatisticsEnabled": false}, "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}}
  # It must ask about every call, for the profile's rules to see them.
  .gemini/policies/ask.toml: |
    [[rule]]
    toolName = "*"
    decision = "ask_user"
    priority = 900
