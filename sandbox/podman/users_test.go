package podman

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"navrad/internal/test/podmantest"
	"navrad/sandbox"
)

func TestTheAgentIsPodmansUserHoweverManyIDsThereAre(t *testing.T) {
	own := idRange{0, 1000, 1}
	for name, c := range map[string]struct{ podman, want []idRange }{
		"the usual range": {
			[]idRange{own, {1, 100000, 65536}}, []idRange{{0, 1, 65532}, {65532, 0, 1}, {65533, 65533, 4}},
		},
		"two ranges": {
			[]idRange{own, {1, 100000, 65536}, {65537, 300000, 10}},
			[]idRange{{0, 1, 65532}, {65532, 0, 1}, {65533, 65533, 14}},
		},
		"none to spare": {[]idRange{own, {1, 100000, 65532}}, []idRange{{0, 1, 65532}, {65532, 0, 1}}},
	} {
		if got := ownIDAsAgent(c.podman); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestRootlessContainersMadeAtOnceAllGetTheIDsOfKeepID(t *testing.T) {
	t.Parallel()
	h := newHost(t, podmantest.StartRootless(t))
	d := h.open(t, h.options()).Driver.(*Driver)
	idsOf := func(name string) (string, error) {
		var seen struct {
			HostConfig struct {
				IDMappings struct{ UIDMap, GIDMap []string }
			}
		}
		err := d.api.call(t.Context(), request{method: http.MethodGet, path: "/containers/%s/json", name: name}, &seen)
		return fmt.Sprint(seen.HostConfig.IDMappings), err
	}
	h.Run(t, "create", "--name=alone", "--network=none", fmt.Sprintf("--userns=keep-id:uid=%d,gid=%[1]d", agentID), testImage)
	want, err := idsOf("alone")
	must(t, err)
	if want == "{[] []}" {
		t.Fatal("Podman shows no ids")
	}

	var crowd errgroup.Group
	for i := range 48 {
		crowd.Go(func() error {
			config := d.containerSpec(sandbox.Spec{Attempt: strconv.Itoa(i), Offline: true, Lifetime: time.Minute})
			d.keepID(&config)
			if err := d.api.create(t.Context(), config); err != nil {
				return err
			}
			got, err := idsOf(config.Name)
			if err == nil && got != want {
				return fmt.Errorf("got ids %s, want %s", got, want)
			}
			return err
		})
	}
	must(t, crowd.Wait())
}

func TestAPrivateFolderAbovePodmansStorageIsNamedWithItsFix(t *testing.T) {
	home := t.TempDir() + "/my home"
	must(t, os.MkdirAll(home+"/open/storage", 0o700))
	must(t, os.Chmod(home+"/open", 0o711))
	d := &Driver{
		storage: home + "/open/storage", podmanIDs: idMappings{UIDMap: []idRange{{0, 1000, 1}, {1, 100000, 65536}}},
	}
	refused := fmt.Errorf("error preparing rootfs: mount %s/vfs/dir/3d, flags: 0x5000: permission denied", d.storage)
	wantError(t, d.explainClosedStorage(refused), fmt.Sprintf("setfacl -m u:100000:x %q", home), refused.Error())

	other := errors.New("exec /run/navra-agent: permission denied")
	if got := d.explainClosedStorage(other); got.Error() != other.Error() {
		t.Errorf("another refusal became %v", got)
	}
}
