version: "2"
linters:
  default: standard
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
formatters:
  enable:
    - gofmt
