package config

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"navrad/internal/egress"
	"navrad/internal/protocol/limits"
	"navrad/internal/text/suggest"
	"navrad/internal/workspace/globs"
	"navrad/sandbox"
	"navrad/sandbox/hostroot"
)

var (
	// cdiName is VENDOR/CLASS=DEVICE, as the Container Device Interface has it.
	cdiName = regexp.MustCompile(
		`^[A-Za-z]([\w.-]*[A-Za-z0-9])?/[A-Za-z]([\w.-]*[A-Za-z0-9])?=[A-Za-z0-9]([\w.:-]*[A-Za-z0-9])?$`)

	// ownTargets are the folders of a sandbox that navrad or the kernel fills.
	ownTargets = []string{"/workspace", "/proc", "/dev", "/sys"}
)

// DefaultImage names the image for commands and checks that name none: server.default_image,
// or else the only one that is listed. It is "" if there is neither.
func (c *Config) DefaultImage() string {
	if c.Server.DefaultImage == "" && len(c.Images) == 1 {
		return slices.Collect(maps.Keys(c.Images))[0]
	}
	return c.Server.DefaultImage
}

// Apply has spec's sandbox run in the image, with its mounts, variables and devices. spec.Env must not be nil.
func (i Image) Apply(spec *sandbox.Spec) {
	spec.Image, spec.Host, spec.Devices = i.Image, i.Host, i.Devices
	maps.Copy(spec.Env, i.Env)
	for _, mount := range i.Mounts {
		spec.Mounts = append(spec.Mounts, sandbox.Mount(mount))
	}
}

// With returns i with more mounts, less those whose paths it has filled already.
func (i Image) With(mounts []sandbox.Mount) Image {
	own := i.Mounts
	for _, mount := range mounts {
		if !slices.ContainsFunc(own, func(m Mount) bool { return isUnder(mount.Target, m.Target) }) {
			i.Mounts = append(slices.Clip(i.Mounts), Mount(mount))
		}
	}
	return i
}

// resolveImages comes late, when the paths that no sandbox may see are known.
func (f *file) resolveImages(cfg *Config) {
	names := slices.Sorted(maps.Keys(cfg.Images))
	for _, name := range names {
		k := key("images").child(name)
		image := cfg.Images[name]
		if f.failed(k) {
			continue
		}
		if err := limits.Name("the name", name); err != nil {
			f.fail(k, "%v", err)
			continue
		}
		if image.Host {
			f.checkHost(k, image, cfg)
		} else {
			image.Image = cmp.Or(image.Image, name)
			f.checkImageName(k.child("image"), image.Image)
		}
		if err := limits.Size("it", image.Description, limits.MaxDescription); err != nil {
			f.fail(k.child("description"), "%v", err)
		}
		f.checkSandboxEnv(k.child("env"), image.Env)
		for i, device := range image.Devices {
			if !cdiName.MatchString(device) {
				f.fail(k.child("devices").item(i+1),
					`%q is not a CDI name: write VENDOR/CLASS=DEVICE, such as "nvidia.com/gpu=0"`, device)
			}
		}
		f.checkEgress(k.child("egress"), image.Egress)
		f.checkEgress(k.child("agent_egress"), image.AgentEgress)
		f.checkSetup(k, image)
		for i := range image.Mounts {
			if mount := k.child("mounts").item(i + 1); !f.failed(mount) {
				f.resolveMountSource(mount.child("source"), &image.Mounts[i].Source, image.Host, cfg)
				f.resolveMountTarget(mount.child("target"), &image.Mounts[i].Target, image.Mounts[:i])
			}
		}
		cfg.Images[name] = image
	}

	if name := cfg.Server.DefaultImage; name != "" && !slices.Contains(names, name) {
		fix := "add one, or remove this key"
		if near, ok := suggest.Nearest(name, names); ok {
			fix = "did you mean " + near + "?"
		}
		f.fail("server.default_image", "there is no [%s] section: %s", key("images").child(name), fix)
	}
}

func (f *file) checkSandboxEnv(k key, env map[string]string) {
	f.checkEnv(k, env)
	for _, variable := range slices.Sorted(maps.Keys(env)) {
		if strings.HasPrefix(variable, "NAVRA_") {
			f.fail(k.child(variable), "names that begin with NAVRA_ are navrad's own: remove it")
		}
	}
}

func (f *file) checkHost(k key, image Image, cfg *Config) {
	if image.Image != "" {
		f.fail(k.child("host"), "takes the place of image: remove one of them")
	}
	if fault := cfg.hostExposes(); fault != "" {
		f.fail(k.child("host"), "%s", fault)
	}
}

// hostExposes says what the host's programs would show that no sandbox may see, or "".
func (c *Config) hostExposes() string {
	layout, err := hostroot.Read()
	if err != nil {
		return err.Error()
	}
	for _, hidden := range c.privatePaths() {
		if hidden != "" && layout.Shows(followLinks(hidden)) {
			return fmt.Sprintf("would show %s, which no sandbox may see: move it out of /usr", hidden)
		}
	}
	return ""
}

func (c *Config) privatePaths() []string {
	return append(c.KeyFiles(), c.Server.StateDir, c.Path, c.Server.PodmanSocket, c.Server.AdminSocket)
}

func (f *file) checkEgress(k key, hosts []string) {
	for i, host := range hosts {
		if err := egress.CheckHost(host); err != nil {
			f.fail(k.item(i+1), "%v", err)
		}
	}
}

// ImageKey spells a key of an [images.NAME] section as the file would.
func ImageKey(image, name string) string {
	return string(key("images").child(cmp.Or(image, "NAME")).child(name))
}

func (f *file) checkSetup(k key, image Image) {
	if strings.ContainsRune(image.Setup, 0) {
		f.fail(k.child("setup"), "has a NUL: remove it")
	}
	for i, glob := range image.SetupInputs {
		if err := globs.Validate("the list", glob); err != nil {
			f.fail(k.child("setup_inputs").item(i+1), "%v", err)
		}
	}
	if timeout := k.child("setup_timeout_secs"); f.given[timeout] {
		f.checkRange(timeout, image.SetupTimeoutSecs, 1, maxSecs)
	}
}

func (f *file) checkImageName(k key, name string) {
	if name == "" ||
		strings.ContainsFunc(name, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }) {
		f.fail(k, `%q is not the name of an image, such as "navra-agent:latest"`, name)
	}
}

// resolveMountSource lets an image of the host's name what is missing. Otherwise removing a toolchain
// would stop every command, the one that finds the toolchains anew among them.
func (f *file) resolveMountSource(k key, source *string, host bool, cfg *Config) {
	if *source == "" {
		f.fail(k, `a mount needs the host's file or folder, such as "~/go/pkg/mod"`)
		return
	}
	*source = f.absPath(k, *source)
	if _, err := os.Stat(*source); isMissing(err) && !host {
		f.fail(k, "must exist (relative paths start at %s): %v", f.dir, err)
		return
	}
	if fault := cfg.exposedSecret(*source); fault != "" {
		f.fail(k, "%s", fault)
	}
}

// exposedSecret says what a mount of source would show that no sandbox may see, or "".
func (c *Config) exposedSecret(source string) string {
	shown := followLinks(source)
	for _, own := range []struct{ name, dir string }{{"state", c.Server.StateDir}, {"credentials", c.CredentialsDir}} {
		if own.dir != "" && isUnder(shown, followLinks(own.dir)) {
			return fmt.Sprintf("lies in the %s folder %s, which no sandbox may see: mount something else",
				own.name, own.dir)
		}
	}
	for _, hidden := range c.privatePaths() {
		if hidden != "" && isUnder(followLinks(hidden), shown) {
			return fmt.Sprintf("holds %s, which no sandbox may see: mount a narrower folder", hidden)
		}
	}
	return ""
}

func (f *file) resolveMountTarget(k key, target *string, earlier []Mount) {
	if !filepath.IsAbs(*target) || strings.ContainsFunc(*target, unicode.IsControl) {
		f.fail(k, `a mount needs an absolute path in the sandbox, such as "/go/pkg/mod"`)
		return
	}
	*target = filepath.Clean(*target)
	for _, own := range ownTargets {
		if isUnder(*target, own) || isUnder(own, *target) {
			f.fail(k, "%s would cover the sandbox's own %s, or part of it: choose another path", *target, own)
		}
	}
	if slices.ContainsFunc(earlier, func(m Mount) bool { return m.Target == *target }) {
		f.fail(k, "an earlier mount is at %s too: give each a path of its own", *target)
	}
}

// isUnder reports whether a clean, absolute path is dir or lies under it.
func isUnder(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}

// followLinks follows the links in as much of an absolute path as exists.
func followLinks(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(followLinks(parent), filepath.Base(path))
	}
	return path
}
