package api

import (
	"maps"
	"slices"

	"navrad/internal/config"
)

// Images is what a lead can choose from for a teammate's commands and checks.
type Images struct {
	Images []Image `json:"images"`
	Agents []Agent `json:"agents"`
}

// Agent is an outside coding agent that a teammate can be given.
type Agent struct {
	Name   string `json:"name"`
	Preset string `json:"preset,omitempty"`
	Image  string `json:"image,omitempty"` // its own, if it has one
}

// Image leaves out an image's variables and mounts, which are the operator's business.
type Image struct {
	Name        string `json:"name"`
	Image       string `json:"image,omitempty"`
	Host        bool   `json:"host,omitempty"`
	Default     bool   `json:"default,omitempty"`
	Description string `json:"description,omitempty"`
}

// ListImages lists a config's images and agents by name.
func ListImages(cfg *config.Config) Images {
	list := Images{Images: []Image{}, Agents: []Agent{}}
	for _, name := range cfg.UsableAgents() {
		agent, _ := cfg.Agent(name) // it was just listed
		list.Agents = append(list.Agents, Agent{Name: name, Preset: agent.Preset, Image: agent.Image})
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Images)) {
		image := cfg.Images[name]
		list.Images = append(list.Images, Image{
			Name: name, Image: image.Image, Host: image.Host, Default: name == cfg.DefaultImage(),
			Description: image.Description,
		})
	}
	return list
}
