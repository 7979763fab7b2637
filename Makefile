CONFIG  ?= config.toml
OBJECTIVE ?= Review token/jwt.go and token/key.go for vulnerabilities and weak error handling. Be brief.
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
BUILD   := CGO_ENABLED=0 go build -trimpath

.PHONY: build setup image run test test-model lint clean

build: ## bin/navrad and the static bin/navra-agent
	$(BUILD) -ldflags='-s -w -X main.version=$(VERSION)' -o bin/ ./cmd/...

setup: ## Podman, and what else is missing, from the system's package manager
	@scripts/setup

image: setup build
	bin/navrad image build --config $(CONFIG)

# With no image the daemon falls back to in-process teammates, and says so.
# With no local model a script stands in, and says so too.
run: setup build ## a team reviews this checkout
	-bin/navrad image build --config $(CONFIG)
	bin/navrad run --config $(CONFIG) --local --fallback-script examples/script.yaml "$(OBJECTIVE)"

test: setup ## every test but those that need a real model
	go test -race -timeout 20m ./...

test-model: setup ## a team on a real small model, served by llama.cpp and by Ollama
	scripts/model-server install
	NAVRA_TEST_MODEL=1 go test -count=1 -timeout 20m -v -run RealModel ./internal/e2e

lint:
	scripts/lint

clean:
	rm -rf bin
