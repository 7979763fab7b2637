version: "2"
linters:
  default: standard
  disable:
    - govet # scripts/lint runs go vet itself
  enable:
    - bodyclose
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nilerr
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usetesting
  settings:
    usetesting:
      os-mkdir-temp: false # sockets and Podman's run folder need short paths
  exclusions:
    presets:
      - std-error-handling
    rules:
      - {path: _test\.go, text: "^stringsbuilder:"} # a few short strings
formatters:
  enable:
    - gofmt
