package projects

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// The public hosts of each language's packages.
const (
	goProxy     = "proxy.golang.org"
	goSums      = "sum.golang.org"
	npmRegistry = "registry.npmjs.org"
)

var (
	pypiHosts   = []string{"pypi.org", "files.pythonhosted.org"}
	cratesHosts = []string{"index.crates.io", "static.crates.io"}

	// sendsOnTo has the hosts to which a public one sends its clients for the files themselves.
	sendsOnTo = map[string]string{goProxy: "storage.googleapis.com", pypiHosts[0]: pypiHosts[1]}

	pipSetting = regexp.MustCompile(`(?m)^(global|install|:env:)\.([\w-]+)='(.*)'$`)
)

// Sources is what an image needs for set-up to fetch a project's packages. It holds no credential.
type Sources struct {
	Hosts []string
	Env   map[string]string

	// CargoConfig, if set, must be a file at /.cargo/config.toml. No variable gives Cargo a mirror.
	CargoConfig string

	Notes []string
}

// Sources returns where the user's own tools would get the parts' packages.
func (u User) Sources(ctx context.Context, parts Parts) Sources {
	s := &sourceList{User: u, ctx: ctx, Sources: Sources{Env: map[string]string{}}}
	finders := map[string]func(){golang: s.findGo, python: s.findPython, node: s.findNode, rust: s.findRust}
	for _, language := range parts.Languages() {
		finders[language]()
	}
	for _, part := range parts {
		s.allow(part.hosts...)
	}
	return s.Sources
}

type sourceList struct {
	User
	Sources
	ctx context.Context
}

func (s *sourceList) allow(hosts ...string) {
	for _, host := range hosts {
		if host != "" && !slices.Contains(s.Hosts, host) {
			s.Hosts = append(s.Hosts, host)
			s.allow(sendsOnTo[host])
		}
	}
}

// follow allows the host of an address from a setting. It returns the address without its
// credentials, or "" if a sandbox could not use it.
func (s *sourceList) follow(setting, address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		s.Notes = append(s.Notes, setting+" has an entry that is no http or https address, so that is left out")
		return ""
	}
	if u.User != nil || u.RawQuery != "" {
		s.Notes = append(s.Notes, fmt.Sprintf("the credentials in %s are left out, so %s may refuse set-up", setting, u.Host))
	}
	u.User, u.RawQuery, u.Fragment = nil, "", ""
	entry := func(host string) string {
		if u.Port() == "" {
			return host
		}
		return net.JoinHostPort(host, u.Port())
	}
	s.allow(entry(u.Hostname()))
	if sendsOnTo[u.Host] == "" && u.Host != npmRegistry {
		for _, addr := range s.Resolve(s.ctx, u.Hostname()) {
			if addr.IsPrivate() { // the proxy lets a name lead there only if the address is listed too
				s.allow(entry(addr.Unmap().String()))
			}
		}
	}
	return u.String()
}

// set gives variables a value, unless that is what the tools use anyway.
func (s *sourceList) set(value, usual string, variables ...string) {
	for _, variable := range variables {
		if value != "" && strings.TrimSuffix(value, "/") != usual {
			s.Env[variable] = value
		}
	}
}

func (s *sourceList) findGo() {
	const usual = "https://" + goProxy + ",direct"
	var env map[string]string
	said := s.Ask(s.ctx, "go", "env", "-json", "GOPROXY", "GOSUMDB", "GONOSUMDB")
	_ = json.Unmarshal([]byte(said), &env) // with no Go here, the variables will do
	setting := func(name string) string { return cmp.Or(env[name], s.getenv(name)) }

	var proxies []string
	for entry := range strings.FieldsFuncSeq(cmp.Or(setting("GOPROXY"), usual), isProxySeparator) {
		if entry != "direct" && entry != "off" {
			if !strings.Contains(entry, "://") && !filepath.IsAbs(entry) {
				entry = "https://" + entry
			}
			entry = s.follow("GOPROXY", entry)
		}
		if entry != "" {
			proxies = append(proxies, entry)
		}
	}
	s.set(strings.Join(proxies, ","), usual, "GOPROXY")
	s.set(setting("GONOSUMDB"), "", "GONOSUMDB")

	sums := strings.Fields(cmp.Or(strings.TrimSpace(setting("GOSUMDB")), goSums)) // a name with a key, and an address
	if name, _, _ := strings.Cut(sums[0], "+"); len(sums) > 1 {
		sums = []string{sums[0], s.follow("GOSUMDB", sums[1])}
	} else if name != "off" {
		s.allow(name)
	}
	s.set(strings.TrimSpace(strings.Join(sums, " ")), goSums, "GOSUMDB")
}

func isProxySeparator(r rune) bool { return r == ',' || r == '|' || r == ' ' }

func (s *sourceList) findPython() {
	const usual = "https://pypi.org/simple"
	listed := map[string]string{}
	said := s.Ask(s.ctx, "python3", "-I", "-m", "pip", "config", "list")
	for _, match := range pipSetting.FindAllStringSubmatch(said, -1) {
		listed[match[1]+"."+match[2]] = match[3]
	}
	setting := func(name, variable string) string {
		return cmp.Or(s.getenv(variable), listed["install."+name], listed["global."+name])
	}
	index := cmp.Or(setting("index-url", "PIP_INDEX_URL"), s.getenv("UV_DEFAULT_INDEX"), s.getenv("UV_INDEX_URL"), usual)
	index = s.follow("pip's index-url", index)
	if index == "" {
		s.allow(pypiHosts...)
	}
	s.set(index, usual, "PIP_INDEX_URL", "UV_DEFAULT_INDEX")

	var others []string
	list := func(key, variable string) string { return strings.ReplaceAll(setting(key, variable), `\n`, " ") }
	for address := range strings.FieldsSeq(list("extra-index-url", "PIP_EXTRA_INDEX_URL")) {
		others = append(others, s.follow("pip's extra-index-url", address))
	}
	s.set(strings.TrimSpace(strings.Join(others, " ")), "", "PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL")
	s.set(strings.TrimSpace(list("trusted-host", "PIP_TRUSTED_HOST")), "", "PIP_TRUSTED_HOST")
}

func (s *sourceList) findNode() {
	const usual = "https://" + npmRegistry
	registry := cmp.Or(s.getenv("npm_config_registry"), s.getenv("NPM_CONFIG_REGISTRY"))
	if registry == "" {
		registry = cmp.Or(s.Ask(s.ctx, "npm", "config", "get", "registry"), usual)
	}
	registry = s.follow("npm's registry", registry)
	if registry == "" {
		s.allow(npmRegistry)
	}
	s.set(registry, usual, "npm_config_registry", "YARN_NPM_REGISTRY_SERVER")
}

func (s *sourceList) findRust() {
	var config struct {
		Source map[string]struct {
			ReplaceWith string `toml:"replace-with"`
			Registry    string
		}
		Registries map[string]struct{ Index string }
	}
	home := cmp.Or(s.getenv("CARGO_HOME"), filepath.Join("/", s.getenv("HOME"), ".cargo"))
	dir := folder{files: os.DirFS(home), dir: "."}
	_, _ = toml.Decode(cmp.Or(dir.read("config"), dir.read("config.toml")), &config) // Cargo would have complained

	if name := config.Source["crates-io"].ReplaceWith; name != "" {
		index, isSparse := strings.CutPrefix(cmp.Or(config.Source[name].Registry, config.Registries[name].Index), "sparse+")
		if !isSparse {
			s.Notes = append(s.Notes, "your mirror of crates.io is not a sparse registry, so crates.io itself is used")
		} else if mirror := s.follow("Cargo's mirror", index); mirror != "" {
			s.CargoConfig = fmt.Sprintf("[source.crates-io]\nreplace-with = \"mirror\"\n\n[source.mirror]\nregistry = %q\n",
				"sparse+"+mirror)
			return
		}
	}
	s.allow(cratesHosts...)
}
