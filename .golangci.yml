version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - unconvert
  settings:
    # Imports point down the table in docs/architecture.md. Each rule lists the folders at and below its own level.
    depguard:
      rules:
        app:
          list-mode: lax
          files: ["**/internal/app/**", "!$test"]
          deny: [{pkg: github.com/pgjoin/pgjoin, desc: imports point down the table in docs/architecture.md}]
          allow:
            - github.com/pgjoin/pgjoin/internal/app
            - github.com/pgjoin/pgjoin/api
            - github.com/pgjoin/pgjoin/internal/admin
            - github.com/pgjoin/pgjoin/internal/publish
            - github.com/pgjoin/pgjoin/ingest
            - github.com/pgjoin/pgjoin/ttl
            - github.com/pgjoin/pgjoin/procedures
            - github.com/pgjoin/pgjoin/migrations
            - github.com/pgjoin/pgjoin/internal/model
            - github.com/pgjoin/pgjoin/internal/conn
            - github.com/pgjoin/pgjoin/internal/term
            - github.com/pgjoin/pgjoin/examples
        api:
          list-mode: lax
          files: ["**/api/**", "!$test"]
          deny: [{pkg: github.com/pgjoin/pgjoin, desc: imports point down the table in docs/architecture.md}]
          allow:
            - github.com/pgjoin/pgjoin/api
            - github.com/pgjoin/pgjoin/internal/admin
            - github.com/pgjoin/pgjoin/internal/publish
            - github.com/pgjoin/pgjoin/ingest
            - github.com/pgjoin/pgjoin/ttl
            - github.com/pgjoin/pgjoin/procedures
            - github.com/pgjoin/pgjoin/migrations
            - github.com/pgjoin/pgjoin/internal/model
            - github.com/pgjoin/pgjoin/internal/conn
            - github.com/pgjoin/pgjoin/internal/term
        root:
          list-mode: lax
          files: ["${base-path}/*.go", "!$test"]
          deny: [{pkg: github.com/pgjoin/pgjoin, desc: imports point down the table in docs/architecture.md}]
          allow:
            - github.com/pgjoin/pgjoin/internal/admin
            - github.com/pgjoin/pgjoin/internal/publish
            - github.com/pgjoin/pgjoin/ingest
            - github.com/pgjoin/pgjoin/ttl
            - github.com/pgjoin/pgjoin/procedures
            - github.com/pgjoin/pgjoin/migrations
            - github.com/pgjoin/pgjoin/internal/model
            - github.com/pgjoin/pgjoin/internal/conn
            - github.com/pgjoin/pgjoin/internal/term
        actions:
          list-mode: lax
          files: ["**/internal/admin/**", "**/internal/publish/**", "!$test"]
          deny: [{pkg: github.com/pgjoin/pgjoin, desc: imports point down the table in docs/architecture.md}]
          allow:
            - github.com/pgjoin/pgjoin/internal/admin
            - github.com/pgjoin/pgjoin/internal/publish
            - github.com/pgjoin/pgjoin/ingest
            - github.com/pgjoin/pgjoin/ttl
            - github.com/pgjoin/pgjoin/procedures
            - github.com/pgjoin/pgjoin/migrations
            - github.com/pgjoin/pgjoin/internal/model
            - github.com/pgjoin/pgjoin/internal/conn
            - github.com/pgjoin/pgjoin/internal/term
        ingest:
          list-mode: lax
          files: ["**/ingest/**", "!$test"]
          deny: [{pkg: github.com/pgjoin/pgjoin, desc: imports point down the table in docs/architecture.md}]
          allow:
            - github.com/pgjoin/pgjoin/ingest
            - github.com/pgjoin/pgjoin/ttl
            - github.com/pgjoin/pgjoin/procedures
            - github.com/pgjoin/pgjoin/migrations
            - github.com/pgjoin/pgjoin/internal/model
            - github.com/pgjoin/pgjoin/internal/conn
            - github.com/pgjoin/pgjoin/internal/term
        ttl:
          list-mode: lax
          files: ["**/ttl/**", "!$test"]
          deny: [{pkg: github.com/pgjoin/pgjoin, desc: imports point down the table in docs/architecture.md}]
          allow:
            - github.com/pgjoin/pgjoin/ttl
            - github.com/pgjoin/pgjoin/procedures
            - github.com/pgjoin/pgjoin/migrations
            - github.com/pgjoin/pgjoin/internal/model
            - github.com/pgjoin/pgjoin/internal/conn
            - github.com/pgjoin/pgjoin/internal/term
        procedures:
          list-mode: lax
          files: ["**/procedures/**", "!$test"]
          deny: [{pkg: github.com/pgjoin/pgjoin, desc: imports point down the table in docs/architecture.md}]
          allow:
            - github.com/pgjoin/pgjoin/procedures
            - github.com/pgjoin/pgjoin/migrations
            - github.com/pgjoin/pgjoin/internal/model
            - github.com/pgjoin/pgjoin/internal/conn
            - github.com/pgjoin/pgjoin/internal/term
        migrations:
          list-mode: lax
          files: ["**/migrations/**", "!$test"]
          deny: [{pkg: github.com/pgjoin/pgjoin, desc: imports point down the table in docs/architecture.md}]
          allow:
            - github.com/pgjoin/pgjoin/migrations
            - github.com/pgjoin/pgjoin/internal/model
            - github.com/pgjoin/pgjoin/internal/conn
            - github.com/pgjoin/pgjoin/internal/term
        base:
          list-mode: lax
          files: ["**/internal/model/**", "**/internal/conn/**", "**/internal/term/**", "!$test"]
          deny: [{pkg: github.com/pgjoin/pgjoin, desc: imports point down the table in docs/architecture.md}]
          allow:
            - github.com/pgjoin/pgjoin/internal/model
            - github.com/pgjoin/pgjoin/internal/conn
            - github.com/pgjoin/pgjoin/internal/term
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
