package view

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testkit"
)

func show(log *FamilyLog, run string, events ...belay.EventData) {
	for _, data := range events {
		log.Show(belay.Event{Run: run, Type: data.EventType(), Time: time.Now(), Data: data})
	}
}

func shown(events ...belay.EventData) string {
	var out strings.Builder
	show(&FamilyLog{Screen: NewScreen(&out), Root: "r"}, "r", events...)
	return out.String()
}

func TestEditShowsItsDiff(t *testing.T) {
	call := belay.ToolCall{ID: "1", Name: "edit", Arguments: []byte(`{"path": "f", "old": "same\nold", "new": "same\nnew\u001b\nmore"}`)}
	testkit.Equal(t, "an edit", shown(call, belay.ToolResult{ID: "1", Name: "edit", Output: "Edited."}), "▸ edit: f\n  Edited.\n  - old\n  + new\ufffd\n  + more\n")
	testkit.Equal(t, "a failed one", shown(call, belay.ToolResult{ID: "1", Name: "edit", Output: "No match.", Failed: true}), "▸ edit: f\n  No match.\n")

	call.Arguments = []byte(`{"path": "f", "old": "` + strings.Repeat(`a\n`, 25) + `", "new": ""}`)
	testkit.Contains(t, shown(call, belay.ToolResult{ID: "1", Name: "edit"}), "  - a\n  … 5 lines more\n")
}

func TestPatchShowsItsDiff(t *testing.T) {
	patch := `*** Begin Patch\n*** Update File: f\n same\n-old\n+new\n*** Delete File: g\n*** End Patch`
	testkit.Equal(t, "log",
		shown(belay.ToolCall{ID: "1", Name: "apply_patch", Arguments: []byte(`{"input": "` + patch + `"}`)}, belay.ToolResult{ID: "1", Name: "apply_patch", Output: "Edited."}),
		"▸ apply_patch: f, g\n  Edited.\n  f:\n  - old\n  + new\n")
}

func TestFailedCheckIsShownOnce(t *testing.T) {
	testkit.Equal(t, "log", shown(belay.HookResult{Feedback: "FAIL"}, belay.Message{Text: "Not done, says make:\n\nFAIL"}), "  FAIL\n› Not done, says make.\n")
	testkit.Equal(t, "log",
		shown(belay.HookResult{Feedback: "FAIL\n[exit status 1]"}, belay.RunFinished{Status: belay.Failed, Reason: "make did not pass in 4 rounds: FAIL [exit status 1]"}),
		"  FAIL\n  [exit status 1]\n\nfailed: make did not pass in 4 rounds\n")
}

func TestStatusLineTicksWhileTheRunWorks(t *testing.T) {
	t.Setenv("TERM", "xterm")
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		screen := &Screen{w: &out, fd: -1, terminal: true}
		lastLineAfter := func(d time.Duration) string {
			time.Sleep(d)
			synctest.Wait()
			screen.mu.Lock()
			defer screen.mu.Unlock()
			return strings.TrimPrefix(out.String()[strings.LastIndexAny(out.String(), "\r\n"):], eraseLine)
		}
		log, usage := &FamilyLog{Screen: screen, Root: "r"}, belay.Usage{InputTokens: 10, OutputTokens: 1, CostUSD: new(0.25)}
		show(log, "r", belay.RunStarted{}, usage)
		show(log, "child", usage, belay.RunFinished{Status: belay.Completed})
		testkit.Equal(t, "status", lastLineAfter(90*time.Second), "1m30s · 20 tokens in, 2 out, $0.50")
		show(log, "r", belay.TextDelta{Text: "Half a li"})
		testkit.Equal(t, "a line that streams", lastLineAfter(time.Minute), "Half a li")
		show(log, "r", belay.RunWaiting{Reason: "paused"})
		testkit.Equal(t, "while the run waits", lastLineAfter(time.Minute), "\n")
	})
}
