package e2e

import (
	"encoding/json"
	"os"
	"testing"
)

func TestAMemoryHogIsKilledAndReported(t *testing.T) {
	t.Parallel()
	lead := start(t, setup{image: "rogue", server: `container_memory = "64m"`, rest: agreeable(t).as("scripted")}).lead()
	team := lead.team()
	lead.assign(team, "hog", "hog")
	result, limits := lead.result(team, "hog"), lead.member(team, "hog").at("limits")
	if limits.at("memory_bytes").v == nil && os.Getuid() != 0 {
		has(t, limits.at("unenforced"), "memory") // rootless on cgroup v1
		return
	}
	is(t, limits.at("memory_bytes"), 64<<20)
	is(t, result.pick("status", "reason", "stderr"), "failed out_of_memory allocating\n")
}

func TestShutdownKillsAllThatIgnoreSIGTERM(t *testing.T) {
	t.Parallel()
	model := agreeable(t)
	r := start(t, setup{image: "rogue", rest: model.as("scripted")})
	lead := r.lead()
	team := lead.team()
	for _, name := range []string{"a", "b", "c"} {
		lead.assign(team, name, "deaf")
	}
	eventually(t, "they ignore SIGTERM", func() bool { return len(model.seen()) == 3 })

	lead.awaitDetail(team, "a", "running")
	var inspected []any
	must(t, json.Unmarshal([]byte(r.podman.Run(t, "inspect", lead.member(team, "a").at("sandbox_id").String())),
		&inspected))
	container := doc{inspected[0]}
	is(t, container.at("Config", "Labels").pick("navra.team", "navra.teammate"), team+" a")
	has(t, container.at("Config", "Env"), "NAVRA_TOKEN=ey")
	is(t, container.at("Mounts").each("Source"), []string{r.cfg.Server.StateDir + "/gateway"})

	is(t, lead.call("team_shutdown", "team_id", team).at("containers_stopped"), "[a b c]")
	is(t, r.podman.Leftovers(t), "[]")
}

func TestTheCognitiveCoreIsMountedReadOnly(t *testing.T) {
	t.Parallel()
	lead := start(t, setup{image: "rogue", rest: agreeable(t).as("scripted"), files: map[string]string{
		"core/personas/pirate.yaml": "persona_name: pirate\ncore_mandate: Find the buried treasure.\n",
	}}).lead()
	team := lead.team()
	lead.assign(team, "w", "core", "persona", "pirate")
	has(t, lead.result(team, "w").at("output"), "buried treasure", "read-only file system")
}

func TestAContainerKilledFromOutsideIsNotTakenForOutOfMemory(t *testing.T) {
	t.Parallel()
	model, turns := directed(t)
	r := start(t, setup{image: "navra-agent", rest: model.as("scripted")})
	lead := r.lead()
	team := lead.team()
	lead.assign(team, "w", "work")
	receive(t, turns)
	eventually(t, "it has a sandbox", func() bool { return lead.member(team, "w").at("sandbox_id").v != nil })
	r.podman.Run(t, "kill", lead.member(team, "w").at("sandbox_id").String())
	is(t, lead.result(team, "w").pick("status", "reason"), "failed killed")
	is(t, lead.member(team, "w").at("sandbox_id"), nil)
}

func TestATeamRunsOverSlirp4netnsAndSaysWhatThatOpens(t *testing.T) {
	t.Parallel()
	if tun, err := os.OpenFile("/dev/net/tun", os.O_RDWR, 0); err != nil {
		t.Skip("slirp4netns needs the tun device: ", err)
	} else {
		tun.Close()
	}
	r := start(t, setup{
		image: "navra-agent", server: `container_network = "slirp4netns"`, rest: script(t, reviewer).as("scripted"),
	})
	limits := reviewTeam(t, r.lead(), "podman").at("members", 0, "limits")
	is(t, limits.at("network"), "slirp4netns")
	has(t, limits.at("unenforced"), "network")
}
