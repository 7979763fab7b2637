package podman

import (
	"context"
	"os"
	"testing"

	"navrad/sandbox"
	"navrad/sandbox/sandboxtest"
)

func TestAStandbyRunsCommandsOnWhatItsWorkspaceHasBecomeAndKnowsWhenItsImageIsReplaced(t *testing.T) {
	t.Parallel()
	for name, start := range users {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, start(t))
			s := h.openWithTools(t)
			spec := s.Workshop(t)
			box, err := s.Driver.(sandbox.Warmer).Warm(t.Context(), spec)
			must(t, err)
			defer func() { must(t, box.Remove(context.Background())) }()

			must(t, os.WriteFile(spec.Workspace+"/late", []byte("late\n"), 0o644))
			verifier := box.(sandbox.Verifier)
			must(t, verifier.Verify(t.Context()))
			must(t, box.Feed(t.Context(), []byte("work")))
			sandboxtest.WantPrinted(t, box, "cat late", "late\n")

			h.Run(t, "tag", testImage, spec.Image)
			wantError(t, verifier.Verify(t.Context()), spec.Image, "replaced")
		})
	}
}
