package starter_test

import (
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/inproc"
	"github.com/belay/belay/internal/testkit/script"
	"github.com/belay/belay/starter"
)

// threeFiles is a world whose run r has written a, b and c in its first three turns. After any message, the model lists the files.
func threeFiles(t *testing.T) (*inproc.World, *script.Tap) {
	t.Helper()
	seen := &script.Tap{}
	w := inproc.New(t, testkit.Tree{}, seen.On(func(r scripted.Request) scripted.Reply {
		switch {
		case len(r.Said) == 1:
			return scripted.Turns(scripted.Bash("touch a"), scripted.Bash("touch b"), scripted.Bash("touch c"), scripted.Say("Done."))(r)
		case r.TurnsSinceSaid == 0:
			return scripted.Bash("echo *")
		}
		return scripted.Say(r.LastResult())
	}))
	w.Run(belay.Completed, belay.Task{ID: "r"})
	return w, seen
}

func TestGoingBackWithOneHalf(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		only        belay.Half
		turn        string
		files, told string
		// results counts those that the model still has.
		results int
	}{
		{belay.OnlyFiles, "1", "a", "has kept the conversation. These are not as you last saw them, so read each again before you edit it: b, c.", 3},
		{"Conversation", "1", "a b c", "has kept the files, which hold later work that you no longer see. These are not as you last saw them, so read each again before you edit it: b, c.", 1},
		{belay.OnlyConversation, "0", "a b c", ": a, b, c.", 0},
	} {
		w, seen := threeFiles(t)
		check := func(id string) {
			t.Helper()
			testkit.Equal(t, "files", strings.TrimSpace(w.Wait(belay.Completed, id).Output), c.files)
			testkit.Equal(t, "results", len(seen.Last().Results)-1, c.results)
			testkit.Contains(t, strings.Join(seen.Last().Said, " | "), c.told+" | Go on.")
		}
		from, changes := starter.Point{Run: "r", Turn: c.turn}, starter.Changes{Only: c.only, Prompt: "Go on."}
		check(w.Must(w.Client.Fork(t.Context(), from, "", changes)).ID)
		check(w.Must(w.Client.Rewind(t.Context(), from, starter.RewindOptions{Changes: changes})).ID)
	}
}

func TestRewindOfOneHalfHidesNoTurn(t *testing.T) {
	t.Parallel()
	w, _ := threeFiles(t)
	filesAt := func(turn string) int { return len(w.FilesAt(starter.Point{Run: "r", Turn: turn})) }
	rewind := func(turn string, only belay.Half) belay.Run {
		w.Must(w.Client.Rewind(t.Context(), starter.Point{Run: "r", Turn: turn}, starter.RewindOptions{Changes: starter.Changes{Only: only}, Stop: true}))
		return w.Wait(belay.Stopped, "r")
	}

	testkit.Equal(t, "reason", rewind("1", belay.OnlyFiles).Reason, "rewound the files to turn 1")
	testkit.Equal(t, "files now, and at turns 4 and 5", []int{filesAt(""), filesAt("4"), filesAt("5")}, []int{1, 3, 1})
	rewind("4", "")
	testkit.Equal(t, "reason", rewind("2", belay.OnlyConversation).Reason, "rewound the conversation to turn 2")
	testkit.Equal(t, "files now, and at turn 2", []int{filesAt(""), filesAt("2")}, []int{3, 2})

	checkpoints, err := w.Client.Checkpoints(t.Context(), "r")
	testkit.Check(t, err)
	var undone []int
	for _, checkpoint := range checkpoints {
		if checkpoint.Undone {
			undone = append(undone, checkpoint.Turn)
		}
	}
	testkit.Equal(t, "undone turns", undone, []int{3, 4, 5})
	rewind("5", belay.OnlyFiles)
	testkit.Equal(t, "files from a turn that was undone", filesAt(""), 1)
	w.Refuses("takes files or conversation")(w.Client.Fork(t.Context(), starter.Point{Run: "r"}, "", starter.Changes{Only: "both"}))
}
