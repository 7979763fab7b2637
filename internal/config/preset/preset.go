// Package preset holds the presets for outside coding agents, one file for each.
package preset

import (
	"embed"
	"fmt"
	"io/fs"
	"strings"

	"github.com/BurntSushi/toml"

	"navrad/internal/protocol/assignment"
)

const extension = ".toml"

//go:embed *.toml
var files embed.FS

// Names returns those of the presets, in order.
func Names() []string {
	names, _ := fs.Glob(files, "*"+extension) // the pattern is well formed
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, extension)
	}
	return names
}

// Load returns a preset, which is the caller's to change.
func Load(name string) (p assignment.Preset, err error) {
	keys, err := toml.DecodeFS(files, name+extension, &p)
	if err == nil && len(keys.Undecoded()) > 0 {
		err = fmt.Errorf("the preset %s has unknown keys: %v", name, keys.Undecoded())
	}
	return p, err
}
