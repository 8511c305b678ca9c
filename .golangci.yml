version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gochecksumtype
    - gocritic
    - misspell
    - nilerr
    - nilnesserr
    - revive
    - sqlclosecheck
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - (*database/sql.Tx).Rollback # Deferred, and harmless after Commit.
    gocritic:
      disabled-checks:
        - appendAssign
        - dupSubExpr # It misreads the code that cgo generates.
    revive:
      rules:
        - name: package-comments
        - name: exported
        - name: error-strings
        - name: indent-error-flow
        - name: unreachable-code
        - name: unused-parameter
    # A group of packages imports only from the groups below it: see docs/architecture.md. Each rule
    # names the folders of one layer and of those above it, which alone may import that layer.
    depguard:
      rules:
        cli:
          files: ["!$test", "!**/{cmd,flow}/**", "!**/internal/{cli,laketest}/**", "!**/tests/**"]
          deny: [{pkg: github.com/flightlake/flightlake/flow}, {pkg: github.com/flightlake/flightlake/internal/cli/}]
        web:
          files: ["!$test", "!**/{cmd,flow}/**", "!**/internal/{cli,web,laketest}/**", "!**/tests/**"]
          deny: [{pkg: github.com/flightlake/flightlake/internal/web}]
        client:
          files: ["!$test", "!**/{cmd,flow}/**", "!**/internal/{cli,web,client,laketest}/**", "!**/tests/**"]
          deny: [{pkg: github.com/flightlake/flightlake/internal/client}]
        flight:
          files: ["!$test", "!**/{cmd,flow,flightsrv}/**", "!**/internal/{cli,web,client,laketest}/**", "!**/tests/**"]
          deny: [{pkg: github.com/flightlake/flightlake/flightsrv}]
        engine:
          files: ["!$test", "!**/{cmd,flow,flightsrv,engine}/**", "!**/internal/{cli,web,client,laketest}/**", "!**/tests/**"]
          deny: [{pkg: github.com/flightlake/flightlake/engine}]
        service:
          files: ["!$test", "!**/{cmd,flow,flightsrv,engine}/**", "!**/internal/{cli,web,client,service,laketest}/**", "!**/tests/**"]
          deny: [{pkg: github.com/flightlake/flightlake/internal/service}]
        exec:
          files: ["!$test", "!**/{cmd,flow,flightsrv,engine}/**", "!**/internal/{cli,web,client,service,exec,laketest}/**", "!**/tests/**"]
          deny: [{pkg: github.com/flightlake/flightlake/internal/exec}]
        plan:
          files: ["!$test", "!**/{cmd,flow,flightsrv,engine}/**", "!**/internal/{cli,web,client,service,exec,plan,laketest}/**", "!**/tests/**"]
          deny: [{pkg: github.com/flightlake/flightlake/internal/plan}]
        sql:
          files: ["!$test", "!**/{cmd,flow,flightsrv,engine,scd}/**", "!**/internal/{cli,web,client,service,exec,plan,sql,laketest}/**", "!**/tests/**"]
          deny: [{pkg: github.com/flightlake/flightlake/internal/sql}, {pkg: github.com/flightlake/flightlake/scd}]
        table:
          files: ["!$test", "!**/{cmd,flow,flightsrv,engine,scd,writer}/**", "!**/internal/{cli,web,client,service,exec,plan,sql,table,laketest}/**", "!**/tests/**"]
          deny: [{pkg: github.com/flightlake/flightlake/internal/table}, {pkg: github.com/flightlake/flightlake/writer}]
        catalog:
          files: ["!$test", "!**/{cmd,flow,flightsrv,engine,scd,writer}/**", "!**/internal/{cli,web,client,service,exec,plan,sql,table,catalog,laketest}/**", "!**/tests/**"]
          deny: [{pkg: github.com/flightlake/flightlake/internal/catalog}]
        files:
          files: ["!$test", "!**/{cmd,flow,flightsrv,engine,scd,writer,scanplan}/**", "!**/internal/{cli,web,client,service,exec,plan,sql,table,catalog,parquet,laketest}/**", "!**/tests/**"]
          deny: [{pkg: github.com/flightlake/flightlake/scanplan}, {pkg: github.com/flightlake/flightlake/internal/parquet}]
        storage:
          files: ["!$test", "!**/{cmd,flow,flightsrv,engine,scd,writer,scanplan,s3io}/**", "!**/internal/{cli,web,client,service,exec,plan,sql,table,catalog,parquet,storage,laketest}/**", "!**/tests/**"]
          deny: [{pkg: github.com/flightlake/flightlake/internal/storage}, {pkg: github.com/flightlake/flightlake/s3io}]
        core:
          files: ["!$test", "!**/{cmd,flow,flightsrv,engine,scd,writer,scanplan,s3io,cache}/**", "!**/internal/{cli,web,client,service,exec,plan,sql,table,catalog,parquet,storage,duckdb,auth,laketest}/**", "!**/tests/**"]
          deny: [{pkg: github.com/flightlake/flightlake/internal/duckdb}, {pkg: github.com/flightlake/flightlake/internal/auth}, {pkg: github.com/flightlake/flightlake/cache}]
        planners-need-no-duckdb:
          files: ["!$test", "**/{scanplan,scd,cache,s3io}/*.go", "**/internal/sql/{transform,joins,mergerule}/*.go"]
          deny: [{pkg: github.com/flightlake/flightlake/internal/duckdb}]
        flight-knows-no-iceberg:
          files: ["**/flightsrv/*.go"]
          deny: [{pkg: github.com/apache/iceberg-go}]
        driver-is-only-an-oracle:
          files: ["!$test"]
          deny: [{pkg: github.com/duckdb/duckdb-go/v2}]
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
