CONFIG  ?= examples/config.toml
OBJECTIVE ?= Review token/jwt.go and token/key.go for vulnerabilities and weak error handling. Be brief.
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
# SKIP matches the tests that test-model, test-vm and test-kubernetes leave out.
# FLAGS go to go test in test, test-quick and bench, as in FLAGS=-count=1.
PREFIX  ?= /usr/local
BUILD   := CGO_ENABLED=0 go build -trimpath

# Many tests mostly wait, so more run at once than a small machine has cores, and the longest start first.
# `make lint` runs go vet.
TEST     := go test -trimpath -vet=off -p 4 -parallel 6
PACKAGES := ./internal/test/e2e ./sandbox/podman ./openshell ./internal/gateway/upstream ./...
# The race detector leaves out SQLite's translated C, which it slows many times over, and whose memory it cannot
# see. Leave out no package that uses sync.Map or sync/atomic's generic types: the linker may pick that package's
# copy of them for all, and then races are reported that are none.
# The Anthropic SDK is by far the slowest package to compile, so it is not optimized.
RACE := -race -gcflags=modernc.org/libc=-race=false -gcflags=modernc.org/sqlite/lib=-race=false \
	-gcflags='github.com/anthropics/anthropic-sdk-go/v2=-N -l -dwarf=false'

.PHONY: build install uninstall package setup image run review test test-quick test-model test-agents test-vm test-selinux test-kubernetes test-interop test-dashboard test-crash test-soak test-hostile test-backlog bench bench-outcome lint clean

build: ## bin/navrad and the static bin/navra-agent
	$(BUILD) -ldflags='-s -w -X main.version=$(VERSION)' -o bin/ ./cmd/...

# Under sudo it installs what is already built, since root may have no Go.
install: $(if $(SUDO_USER),,build) ## programs, units, examples and docs, under DESTDIR and PREFIX
	DESTDIR="$(DESTDIR)" PREFIX="$(PREFIX:~/%=$(HOME)/%)" scripts/install

uninstall: ## the same files; config and state stay
	DESTDIR="$(DESTDIR)" PREFIX="$(PREFIX:~/%=$(HOME)/%)" scripts/install --remove

package: build ## a deb and an rpm, in dist
	scripts/package

setup: ## Podman, and what else is missing, from the system's package manager
	@scripts/setup

image: setup build ## the agent's image, and one with a shell for the example
	bin/navrad image build --config $(CONFIG)
	scripts/shell-image

# With no local model a script stands in, and says so.
RUN    = bin/navrad run --config $(CONFIG) --local --fallback-script examples/script.yaml
FIX    = $(RUN) --workspace examples/ordinal --check "sh test.sh" "Fix the ordinal of 13"
REVIEW = $(RUN) "$(OBJECTIVE)"
CONTAINERS_WORK = bin/navrad doctor --config $(CONFIG) --json 2>/dev/null | grep -q '"name":"gateway","status":"ok"'

run: setup build ## a teammate fixes examples/ordinal in a private copy, and navrad checks its patch
	-bin/navrad image build --config $(CONFIG) && scripts/shell-image
	@if $(CONTAINERS_WORK); then echo '$(FIX)'; $(FIX); else \
		echo "A check needs containers, and none runs here: see bin/navrad doctor. A review runs in its place." >&2; \
		$(REVIEW); fi

# With no Podman the daemon falls back to in-process teammates, and says so.
review: setup build ## a team reviews this checkout
	$(REVIEW)

test-quick: ## the tests that need no container, without the race detector
	CGO_ENABLED=0 $(TEST) -short $(FLAGS) $(PACKAGES)

# Several packages build an agent as they start. Building it first spares each the same compiling.
test: setup ## every test but those that need a real model, with the race detector
	$(BUILD) -o /dev/null ./cmd/navra-agent
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 $(TEST) $(RACE) -timeout 30m $(FLAGS) $(PACKAGES)

test-model: setup ## a team on a real small model, served by llama.cpp and by Ollama
	scripts/model-server install
	NAVRA_TEST_MODEL=1 go test -count=1 -timeout 20m -v -run RealModel -skip '$(SKIP)' ./internal/test/e2e

# AGENTS names some of the presets, as in AGENTS='claude-code codex'.
test-agents: setup ## five real coding agents, in containers with no network, on a scripted model
	scripts/agents $(AGENTS) >/dev/null
	NAVRA_TEST_AGENTS='$(or $(AGENTS),all)' go test -count=1 -timeout 20m -v -run RealAgents ./internal/test/e2e

test-vm: ## make install, the packages, and the service on a rootless host under QEMU
	scripts/guest build
	NAVRA_TEST_VM=1 go test -count=1 -timeout 40m -v -skip '$(SKIP)' ./internal/test/vmtest

test-selinux: ## the service under QEMU, with SELinux enforcing
	scripts/guest --selinux build
	NAVRA_TEST_SELINUX=1 go test -count=1 -timeout 40m -v -run SELinux ./internal/test/vmtest

test-kubernetes: ## a team in pods, on a cluster of one node under QEMU
	scripts/guest --node build
	NAVRA_TEST_NODE=1 go test -count=1 -timeout 40m -v -run Kubernetes -skip '$(SKIP)' ./internal/test/vmtest

test-interop: setup ## the official Python and TypeScript MCP SDKs, and the conformance scenarios
	NAVRA_TEST_CLIENTS=1 go test -count=1 -timeout 10m -v -run Interop ./internal/test/e2e

test-dashboard: setup ## the dashboard in headless Chromium, against a live team; SCREENSHOTS is a folder
	NAVRA_TEST_CLIENTS=1 go test -count=1 -timeout 10m -v -run Browser ./internal/test/e2e -screenshots '$(abspath $(SCREENSHOTS))'

test-crash: setup ## 200 SIGKILLs under load; make test has a short one
	NAVRA_CRASHES=200 go test -count=1 -timeout 1h -v -run ToSIGKILL ./internal/test/e2e

test-soak: setup ## 1,000 containers, and back to the baseline; make test has a short one
	NAVRA_SOAK=1000 go test -count=1 -timeout 1h -v -run ASoak ./internal/test/e2e

test-hostile: setup ## twenty teammates abuse the daemon at once, and each stated limit is passed; make test has a short one
	NAVRA_HOSTILE=1 go test -count=1 -timeout 1h -parallel 1 -v -run Hostile ./internal/test/e2e

test-backlog: setup ## 100 tasks become a branch, through a model's outage and two SIGKILLs; make test has a short one
	NAVRA_BACKLOG=100 NAVRA_OUTAGE_SECS=60 go test -count=1 -timeout 1h -v -run ABacklogBecomes ./internal/test/e2e

# ONLY matches benchmarks, the Long ones too. PROFILE is a folder for the daemon's profiles.
bench: setup ## speed and memory, each beside its baseline; FLAGS=-short only tries them
	go test ./internal/test/bench -run '^$$' -timeout 2h -benchtime $(or $(ROUNDS),1)x -profiles '$(abspath $(PROFILE))' \
		$(if $(value ONLY),-bench '$(value ONLY)',-bench . -skip Long) $(FLAGS)

# MODEL names the model, TASKS is a folder of your own tasks, and ONLY matches AGENT/TASK.
RESULTS ?= .cache/outcome
bench-outcome: setup ## bugs fixed by navrad and by mini-swe-agent, on the model at MODEL_URL
	$(if $(MODEL_URL),,$(error give the model's server, as in MODEL_URL=http://127.0.0.1:11434/v1))
	go test ./internal/test/outcome -count=1 -timeout 0 -parallel 1 -v -run '^TestOutcome$$/$(value ONLY)' \
		-model-url '$(MODEL_URL)' -model '$(MODEL)' -tasks '$(abspath $(TASKS))' -results '$(abspath $(RESULTS))' $(FLAGS)

lint:
	scripts/lint

clean:
	rm -rf bin dist
