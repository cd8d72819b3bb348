version: "2"

run:
  timeout: 20m

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/belay/belay]

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - depguard
    - errorlint
    - exhaustive
    - forbidigo
    - gocritic
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
    forbidigo:
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After)
          msg: the rules of a run get the time from their caller
    depguard:
      rules:
        # A layer imports only those before it, in the order of docs/architecture.md.
        base:
          files: ["**/internal/base/**", "!$test"]
          list-mode: lax
          allow: [&base github.com/belay/belay/internal/base]
          deny: &above
            - pkg: github.com/belay/belay/
            - pkg: go.temporal.io
            - pkg: go.uber.org/fx
        model:
          files: ["**/internal/model/**", "!$test"]
          list-mode: lax
          allow: [*base, &model github.com/belay/belay/internal/model]
          deny: *above
        agent:
          files: ["**/internal/agent/**", "!$test"]
          list-mode: lax
          allow: [*base, *model, &agent github.com/belay/belay/internal/agent]
          deny: *above
        run:
          files: ["**/internal/run/**", "!$test"]
          list-mode: lax
          allow: [*base, *model, *agent, &run github.com/belay/belay/internal/run$, &step github.com/belay/belay/internal/run/step]
          deny: *above
        access:
          files: ["**/internal/access/**", "!$test"]
          list-mode: lax
          allow: [*base, &access github.com/belay/belay/internal/access]
          deny: *above
        store:
          files: ["**/internal/store/**", "!$test"]
          list-mode: lax
          allow: [*base, *model, *agent, *run, *step, *access, &store github.com/belay/belay/internal/store]
          deny: *above
        forge:
          files: ["**/internal/forge/**", "!$test"]
          list-mode: lax
          allow: [*base, &forge github.com/belay/belay/internal/forge]
          deny: *above
        tools:
          files: ["**/internal/tools/**", "!$test"]
          list-mode: lax
          allow: [*base, *model, *agent, *run, *step, *store, &tools github.com/belay/belay/internal/tools]
          deny: *above
        config:
          files: ["**/internal/config/**", "!$test"]
          list-mode: lax
          allow: [*base, *model, *agent, *run, *step, *access, *store, *forge, *tools, &config github.com/belay/belay/internal/config]
          deny: *above
        files:
          files: ["**/internal/files/**", "!$test"]
          list-mode: lax
          allow: [*base, *model, *agent, *run, *step, *store, *tools, *config, &files github.com/belay/belay/internal/files]
          deny: *above
        runtime:
          files: ["**/internal/runtime/**", "!$test"]
          list-mode: lax
          allow: [*base, *model, *agent, *run, *step, *store, *tools, *config, *files, &runtime github.com/belay/belay/internal/runtime]
          deny: *above
        providers:
          files: ["**/internal/providers/**", "!$test"]
          list-mode: lax
          allow: [*base, *model, *agent, *run, *step, *store, *tools, *config, *files, *runtime, &providers github.com/belay/belay/internal/providers]
          deny: *above
        run-is-pure:
          files: ["**/internal/run/**", "!$test"]
          deny:
            - pkg: context
            - pkg: crypto/rand
            - pkg: database
            - pkg: math/rand
            - pkg: net
            - pkg: os
            - pkg: github.com/belay/belay/internal/base/clock
            - pkg: github.com/belay/belay/internal/base/disk
        only-the-engine-embeds-temporal:
          files: ["!**/internal/temporal/engine/**", "!**/tests/compose_test.go"]
          deny:
            - pkg: go.temporal.io/server
            - pkg: github.com/temporalio/ui-server
        only-the-command-links-the-engine:
          files: ["!**/cmd/belay/**", "!**/tests/**"]
          deny:
            - pkg: github.com/belay/belay/internal/temporal/engine
        only-the-worker-picks-providers:
          files: ["!**/worker/**", "!**/internal/cli/throwaway/**", "!**/internal/cli/doctor/**", "!**/internal/cli/machines/**", "!**/remote/*.go", "!**/cmd/belay-supervisor/**", "!**/internal/providers/**", "!**/internal/testkit/**", "!$test"]
          deny:
            - pkg: github.com/belay/belay/internal/providers
        front-ends-go-through-starter:
          files: ["**/internal/server/{agui,api,live,mcpserver,web}/**", "**/internal/cli/*.go", "**/internal/cli/view/**", "!$test"]
          deny:
            - pkg: go.temporal.io
            - pkg: github.com/belay/belay/internal/runtime
            - pkg: github.com/belay/belay/internal/files/snapshot
            - pkg: github.com/belay/belay/internal/store
        workflows-only-decide:
          files: ["**/workflows/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - go.temporal.io/api/enums
            - go.temporal.io/sdk
            - github.com/belay/belay$
            - github.com/belay/belay/internal/base/text
            - github.com/belay/belay/internal/temporal/job
            - *step
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: internal/run/ # a command that cannot fail has the interface's signature all the same
        text: apply - result 0 \(error\) is always nil
      - path-except: internal/run/
        linters: [forbidigo]
      - path: _test\.go
        linters: [forbidigo]
      - path: internal/model/scripted/.*rules\.go # its errors have the services' own words
        text: error strings should not

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
