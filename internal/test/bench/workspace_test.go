package bench

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"navrad/ifc"
	"navrad/internal/config"
	"navrad/internal/workspace"
	"navrad/internal/workspace/worktree"
	"navrad/sandbox"
	"navrad/sandbox/podman"
)

const writers = 8

// writeLargeProject makes dir a repository of 50,000 files of about 4 KiB in 2,550 folders, packed as after a clone.
func writeLargeProject(b *testing.B, dir string) {
	rng := rand.New(rand.NewPCG(1, 2))
	words := strings.Fields("func return if err != nil { } := for range ctx string int value name result index " +
		"buffer reader config request handler")
	stream := []byte("commit refs/heads/main\ncommitter a <a@b> 0 +0000\ndata 5\nfirst\n")
	for i := range size(50_000, 1000) {
		var text []byte
		for range 10 + rng.IntN(180) {
			for range 8 {
				text = append(append(text, words[rng.IntN(len(words))]...), ' ')
			}
			text = append(text, '\n')
		}
		stream = fmt.Appendf(stream, "M 644 inline pkg%d/part%d/file%d.go\ndata %d\n%s", i/1000, i/20, i, len(text), text)
	}
	git := exec.Command("sh", "-ec", "git init -qb main; git fast-import --quiet --depth=0; git reset -q --hard")
	git.Dir, git.Stdin = dir, strings.NewReader(string(stream))
	_, err := output(git)
	must(b, err)
}

// diskUsage is that of some folders, with each file counted once and without those that are in seen.
func diskUsage(b *testing.B, seen map[uint64]bool, dirs ...string) (bytes float64) {
	for _, dir := range dirs {
		must(b, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			if st := info.Sys().(*syscall.Stat_t); !seen[st.Ino] {
				seen[st.Ino] = true
				bytes += float64(st.Blocks * 512)
			}
			return nil
		}))
	}
	return bytes
}

// BenchmarkWorkspaceWriters measures until eight teammates that can run commands have each made a model request.
// The baseline starts as many at once, each with git worktree add and a podman run of true. The first
// team finds neither a snapshot nor spare copies. The later ones come after a commit to one file.
func BenchmarkWorkspaceWriters(b *testing.B) {
	m := startMock(b)
	d := serve(b, setup{model: m.url, agent: "navra-agent", tools: true, warm: warmPool, maxParallel: writers})
	work, pool := filepath.Join(d.dir, "work"), filepath.Join(d.dir, "state/workspaces")
	writeLargeProject(b, work)

	var disk float64
	navrad := func() time.Duration {
		t := d.newTeam(b)
		hired := make([]assignment, writers)
		for i := range hired {
			hired[i] = assignment{fmt.Sprint("w", i), m.newJob(script{tools: 1, held: true, write: "pkg0/part0/file0.go"})}
			t.call("team_add", object{
				"name": hired[i].name, "model": "model", "force_tool_iterations": 0, "operations": []string{"write", "exec"},
			})
		}
		syscall.Sync()
		result := trial{began: time.Now()}
		t.hold(hired...)
		for _, a := range hired {
			result.jobs = append(result.jobs, a.job)
		}
		if disk == 0 {
			seen := map[uint64]bool{}
			diskUsage(b, seen, work+"/.git")
			tree := diskUsage(b, seen, work)
			b.ReportMetric(diskUsage(b, seen, pool+"/snapshots")/tree, "snapshot/tree")
			const copies = writers + warmPool/2
			eventually(b, "the writers and the spares have their workspaces", func() bool {
				borrowed, _ := filepath.Glob(sandbox.HostObjectsDir(pool + "/trees/*/files"))
				return len(borrowed) == copies
			})
			disk = diskUsage(b, seen, pool+"/trees") / copies / tree
		}
		t.release(hired...)
		t.shutDown()
		d.awaitSpareWorkspaces(b)
		d.awaitNoWorkspaces(b)
		d.settle(b)
		return result.start()
	}
	worktrees := func() time.Duration {
		parent := diskDir(b) // kept to the end, because ext4 is slow to reuse freed inodes
		errs := make([]error, writers)
		var runs sync.WaitGroup
		syscall.Sync()
		began := time.Now()
		for i := range writers {
			dir := fmt.Sprint(parent, "/", filepath.Base(parent), "-", i)
			// Adding several at once can fail, so only the checkouts, which are nearly all of the work, run side by side.
			_, err := output(exec.Command("git", "-C", work, "worktree", "add", "-q", "--detach", "--no-checkout", dir))
			must(b, err)
			runs.Go(func() {
				_, checkout := output(exec.Command("git", "-C", dir, "reset", "-q", "--hard"))
				_, run := output(d.podman.Command("run", "--rm", "--pull=never", "--network=none", "--read-only",
					"--ulimit=nofile=1024", "--ulimit=nproc=4096", "--volume="+dir+":/workspace", d.toolsImage, "true"))
				errs[i] = errors.Join(checkout, run)
			})
		}
		runs.Wait()
		must(b, errors.Join(errs...))
		return time.Since(began)
	}
	commits := 0
	afterCommit := func() time.Duration {
		commits++
		d.write(b, "work/pkg0/part49/file999.go", fmt.Sprintln(commits))
		_, err := output(exec.Command("git", "-C", work, "-c", "user.name=a", "-c", "user.email=a@b",
			"-c", "commit.gpgSign=false", "-c", "gc.auto=0", "commit", "-qam", "next"))
		must(b, err)
		return navrad()
	}

	first := samples{navrad()}
	taken := compare(b, size(2, 1), []sampler{worktrees, afterCommit}, d)
	reportRatio(b, "first", first, "worktrees", taken[0])
	reportRatio(b, "later", taken[1], "worktrees", taken[0])
	b.ReportMetric(disk, "disk/tree")
}

// BenchmarkWorkspaceCheck measures what the daemon does to get a check's files: a copy of a snapshot, with a
// patch applied. The earlier check, if there was one, changed a file and left its output in a hundred folders.
func BenchmarkWorkspaceCheck(b *testing.B) {
	ctx, work := b.Context(), diskDir(b)
	writeLargeProject(b, work)
	pool, err := worktree.Open(worktree.Options{
		Dir: diskDir(b), ShareObjects: true, MaxSpares: 1, Owner: (*worktree.Owner)(podman.UsualWorkspaceOwner()),
	})
	must(b, err)
	roots, err := workspace.NewSet(config.Workspace{Roots: []string{work}})
	must(b, err)
	source, err := roots.Open(work)
	must(b, err)
	base, err := pool.Snapshot(ctx, source, ifc.Public)
	must(b, err)
	base.Family = "bench"

	author, _, err := pool.Temporary(ctx, base)
	must(b, err)
	must(b, os.WriteFile(author.Dir()+"/pkg0/part0/file0.go", []byte("fixed\n"), 0o644))
	fix, err := author.Diff(ctx)
	must(b, err)
	must(b, os.WriteFile(author.Dir()+"/pkg0/part0/file1.go", []byte("merged\n"), 0o644))
	merged, err := author.Diff(ctx)
	must(b, err)
	head := base
	head.ID = "head"
	must(b, pool.Derive(ctx, head.ID, base, []worktree.Patch{{Text: merged.Total}}))

	var recycling samples
	check := func(from worktree.Snapshot) time.Duration {
		syscall.Sync()
		began := time.Now()
		tree, _, err := pool.Temporary(ctx, from)
		must(b, err)
		must(b, tree.Apply(ctx, fix.Total, fix.Bases.Lookup))
		took := time.Since(began)

		text, err := os.ReadFile(tree.Dir() + "/pkg0/part2/file40.go")
		must(b, err)
		is(b, "the earlier check's change is there", string(text) == "spoiled", false)
		must(b, os.WriteFile(tree.Dir()+"/pkg0/part2/file40.go", []byte("spoiled"), 0o644))
		for i := range size(100, 10) {
			must(b, os.Mkdir(fmt.Sprintf("%s/pkg%d/part%d/output", tree.Dir(), i/50, i), 0o755))
		}
		began = time.Now()
		must(b, tree.Recycle(ctx, ifc.Public))
		recycling.add(time.Since(began))
		return took
	}
	cp := func() time.Duration {
		cmd := exec.Command("sh", "-c", `cp -a pkg* "$0"`, diskDir(b)) // without .git
		cmd.Dir = work
		syscall.Sync()
		began := time.Now()
		_, err := output(cmd)
		must(b, err)
		return time.Since(began)
	}

	first := samples{check(base)}
	taken := make([]samples, 4)
	for range rounds(b) {
		onBase, onHead := func() time.Duration { return check(base) }, func() time.Duration { return check(head) }
		interleave(size(3, 1), []sampler{cp, onBase, onHead, onBase}, taken)
	}
	reportRatio(b, "first", first, "cp", taken[0])
	reportRatio(b, "same", taken[1], "cp", taken[0])
	reportRatio(b, "other", append(taken[2], taken[3]...), "cp", taken[0])
	reportRatio(b, "recycle", recycling, "cp", taken[0])
}
