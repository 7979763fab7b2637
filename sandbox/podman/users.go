package podman

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"navrad/sandbox"
)

// idMappings are the users and groups of a user namespace.
type idMappings struct{ UIDMap, GIDMap []idRange }

type idRange struct {
	ContainerID int `json:"container_id"`
	HostID      int `json:"host_id"`
	Size        int `json:"size"`
}

// keepID makes the container's user the one who runs a rootless Podman, who could remove no other's files.
//
// Podman's keep-id mode does the same, but looks the user's ranges up for each container, in a library
// that is not thread-safe. Two at once can fail, get the wrong ranges, or crash the service.
func (d *Driver) keepID(c *containerSpec) {
	if d.isolation.Rootless {
		c.UserNS = namespace{Mode: "private"}
		c.IDMappings = idMappings{ownIDAsAgent(d.podmanIDs.UIDMap), ownIDAsAgent(d.podmanIDs.GIDMap)}
	}
}

// ownIDAsAgent maps a container's ids to those of a rootless Podman's namespace, which has the given
// ranges. There the user's own id is 0, and the subordinate ones follow from 1.
func ownIDAsAgent(podman []idRange) []idRange {
	subordinate := -1
	for _, r := range podman {
		subordinate += r.Size
	}
	ranges := []idRange{
		{ContainerID: 0, HostID: 1, Size: min(agentID, subordinate)},
		{ContainerID: agentID, HostID: 0, Size: 1},
	}
	if subordinate > agentID {
		ranges = append(ranges, idRange{ContainerID: agentID + 1, HostID: agentID + 1, Size: subordinate - agentID})
	}
	return ranges
}

// explainClosedStorage adds the cause and the fix to an error of runc's. It mounts a container's files as the
// container's root, which keepID makes a subordinate user, and a private home folder shuts that user out.
func (d *Driver) explainClosedStorage(err error) error {
	if err == nil || len(d.podmanIDs.UIDMap) < 2 ||
		!strings.Contains(err.Error(), "mount "+d.storage) || !strings.Contains(err.Error(), "permission denied") {
		return err
	}
	var closed []string
	for dir := filepath.Dir(d.storage); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && info.Mode()&0o001 == 0 {
			closed = append(closed, strconv.Quote(dir))
		}
	}
	if len(closed) == 0 {
		return err
	}
	return fmt.Errorf("runc cannot pass through the private folders above Podman's storage: use crun, or let "+
		"your first subordinate user through with `setfacl -m u:%d:x %s`: %w",
		d.podmanIDs.UIDMap[1].HostID, strings.Join(closed, " "), err)
}

// UsualWorkspaceOwner is the WorkspaceOwner that a Driver will report, if Podman runs
// as this process's own user.
func UsualWorkspaceOwner() *sandbox.Owner {
	if os.Geteuid() != 0 {
		return nil
	}
	return &sandbox.Owner{UID: agentID, GID: agentID}
}

// workspaceOwner returns who a container with a workspace is on the host, or nil
// for this process's own user.
func workspaceOwner(podman info) *sandbox.Owner {
	owner := sandbox.Owner{UID: agentID, GID: agentID}
	if ids := podman.Host.IDMappings; podman.Host.Security.Rootless && len(ids.UIDMap) > 0 && len(ids.GIDMap) > 0 {
		owner = sandbox.Owner{UID: ids.UIDMap[0].HostID, GID: ids.GIDMap[0].HostID}
	}
	if owner.UID == os.Geteuid() {
		return nil
	}
	return &owner
}
