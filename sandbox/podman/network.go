package podman

import (
	"errors"
	"fmt"
	"path"
	"strconv"
)

const (
	networkAuto  = "auto"
	networkNone  = "none"
	networkPasta = "pasta"
	networkSlirp = "slirp4netns"
)

// network is one way for a container to reach the gateway.
type network struct {
	name    string
	options []string
	gateway string // as seen from inside
	opens   string // what else it lets a container reach
}

// networks returns the names of those to try, best first.
func (o Options) networks() ([]string, error) {
	switch o.Network {
	case networkAuto, "":
		if o.RequireIsolation {
			return []string{networkNone, networkPasta}, nil
		}
		return []string{networkNone, networkPasta, networkSlirp}, nil
	case networkNone, networkPasta, networkSlirp:
		return []string{o.Network}, nil
	}
	return nil, fmt.Errorf("container_network %q is not one of auto, none, slirp4netns and pasta", o.Network)
}

// network describes the named network, or says why it cannot be had.
func (o Options) network(name string, podman info) (network, error) {
	port := strconv.Itoa(o.Port)
	switch {
	case name == networkNone:
		return network{name: name, gateway: "unix://" + path.Join(gatewayDir, o.SocketName)}, nil
	case o.Port == 0:
		return network{}, errors.New("the gateway has no port on 127.0.0.1; give it one with server.tcp")
	case name == networkSlirp:
		return network{
			name:    name,
			options: []string{"allow_host_loopback=true", "cidr=10.0.2.0/24"},
			gateway: "http://10.0.2.2:" + port,
			opens:   "every port on the host's loopback, a model server's too, and the outside network",
		}, nil
	case !atLeast(podman.Version.Version, 4, 4):
		return network{}, fmt.Errorf("it needs Podman 4.4 or later, and this is %s; set container_network = \"none\"", podman.Version.Version)
	}
	return network{
		name:    name,
		options: []string{"-T", port},
		gateway: "http://127.0.0.1:" + port,
		opens:   "the outside network, though of the host's loopback only the gateway's port",
	}, nil
}
