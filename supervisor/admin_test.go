package supervisor

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"navrad/ifc"
	"navrad/internal/config/teammate"
	"navrad/internal/store"
	"navrad/supervisor/api"
	"navrad/supervisor/ending"
	"navrad/supervisor/taskboard"
	"navrad/token"
)

// namesakes returns a supervisor in whose team-1 two teammates called "0" have each
// answered one message: the one with ID 1 "first", and the one with ID 2 "second".
func namesakes(t *testing.T) *Supervisor {
	c, ctx := bareCall(t, 1), t.Context()
	key, err := token.OpenKey(filepath.Join(t.TempDir(), "key"))
	check(t, err)
	c.s.opts.Key = key
	work := func(answer string) {
		check(t, second(c.Message(ctx, "0", "work", taskboard.Check{})))
		c.s.apply(func(tx *txn) {
			a := c.team.byName["0"].current()
			tx.write(c.team, store.Turn{AttemptID: a.AttemptID, Model: answer})
			tx.stop(a, ending.Success(answer))
		})
	}
	work("first")
	check(t, second(c.Remove(ctx, "0")))
	c.s.apply(func(tx *txn) {
		tx.addMember(c.team, store.MemberSpec{Settings: teammate.Settings{Name: "0"}}, ifc.Label{}, "")
	})
	work("second")
	return c.s
}

func TestATeammateIDReachesTheAttemptOfThatTeammateAlone(t *testing.T) {
	s, ctx := namesakes(t), t.Context()
	check(t, second(s.Admin().Release(ctx, api.Target{Team: "team-1", Teammate: "0", TeammateID: 1, Attempt: 1})))
	for id, want := range map[int]string{1: "first", 2: "second", 0: "second"} {
		target := api.Target{Team: "team-1", Teammate: "0", TeammateID: id}
		seen, err := s.Admin().Inspect(ctx, target)
		check(t, err)
		if r := seen.Result; r.Output != want || r.Released != (id == 1) {
			t.Errorf("the result of id %d is %q, and released is %v", id, r.Output, r.Released)
		}
		page, err := s.Admin().Transcript(ctx, api.TranscriptRequest{Target: target})
		check(t, err)
		if page.Turns[0].Model != want || len(page.Author.Namesakes) != 1 || page.Author.Namesakes[0] == page.Author.ID {
			t.Errorf("the transcript of id %d is %+v", id, page)
		}
	}
}

func TestAnAttemptThatTwoNamesakesHadIsNotGuessedAt(t *testing.T) {
	s, ctx := namesakes(t), t.Context()
	for _, target := range []api.Target{
		{Team: "team-1", Teammate: "0", Attempt: 1},
		{Team: "team-1", Teammate: "0", TeammateID: 7},
	} {
		for _, err := range []error{
			second(s.Admin().Inspect(ctx, target)),
			second(s.Admin().Release(ctx, target)),
			second(s.Admin().Transcript(ctx, api.TranscriptRequest{Target: target})),
		} {
			if err == nil || !strings.Contains(err.Error(), "1 or 2") {
				t.Errorf("%s: got %v, want a choice of ids", target, err)
			}
		}
	}
}

func TestASignalForARemovedTeammateDoesNotReachItsNamesake(t *testing.T) {
	s := namesakes(t)
	for _, id := range []int{1, 2} {
		_, err := s.Admin().Signal(t.Context(), api.SignalRequest{
			Team: "team-1", Teammate: "0", TeammateID: id, Signal: Pause,
		})
		if paused := s.teams["team-1"].byName["0"].Paused; paused != (id == 2) || paused != (err == nil) {
			t.Errorf("after a pause for id %d: paused is %v, and the error %v", id, paused, err)
		}
	}
}

func TestTheSurveyKeepsTheTeamsThatEndedLast(t *testing.T) {
	tx, open := bareTeam(token.Claims{ExpiresAt: time.Now().Add(time.Hour)}, 0)
	ago := func(minutes int) time.Time { return tx.now.Add(-time.Duration(minutes) * time.Minute) }
	justShutDown := tx.linkTeam(store.Team{ID: 2, ClosedAt: ago(0), Lead: token.Claims{ExpiresAt: ago(900)}}, nil)
	justTimedOut := tx.linkTeam(store.Team{ID: 3, Lead: token.Claims{ExpiresAt: ago(1)}}, nil)
	teams := []*team{open, justShutDown, justTimedOut}
	for i := range recentTrees {
		teams = append(teams, tx.linkTeam(store.Team{ID: 4 + i, ClosedAt: ago(500 - i)}, nil))
	}
	kept := openAndRecent(teams, tx.now)
	for i, team := range teams {
		if want := i != 3 && i != 4; slices.Contains(kept, team) != want {
			t.Errorf("%s: listed is %v", team.id, !want)
		}
	}
}
