package tests

import (
	"net/http"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/scripted"
	"github.com/belay/belay/internal/testkit"
)

// models has one model for each wire format.
var models = []string{"anthropic/test", "openai/test"}

func eachFormat(t *testing.T, test func(t *testing.T, model string)) {
	t.Helper()
	for _, model := range models {
		t.Run(model, func(t *testing.T) {
			t.Parallel()
			test(t, model)
		})
	}
}

func TestFaultsAreRetriedVisibly(t *testing.T) {
	t.Parallel()
	eachFormat(t, func(t *testing.T, model string) {
		broken := scripted.Bash("touch never").Saying("Lost words.")
		broken.Broken = true
		w := newWorld(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
			switch [2]int{r.Turn, r.Try} {
			case [2]int{1, 1}:
				return broken
			case [2]int{1, 2}:
				return scripted.Status(429, `{"error": {"message": "slow down"}}`)
			case [2]int{2, 1}:
				return scripted.Status(503, "no capacity")
			case [2]int{2, 2}:
				return scripted.Reply{Raw: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }}
			}
			return scripted.Turns(scripted.Bash("touch once"), scripted.Say("Done."))(r)
		})
		seen := w.exits(0, "run", "work", "--id", "r", "--model", model).stderr
		testkit.Contains(t, seen, "broke off", "rate limited: slow down (HTTP 429), next try", "no capacity (HTTP 503)")
		testkit.Equal(t, "model calls", w.asked(), []int{1, 1, 1, 2, 2, 2})
		testkit.Equal(t, "files", w.files("r"), testkit.Tree{"once": ""})
		testkit.Contains(t, w.belay("logs", "r"), "Lost words.")
		testkit.Equal(t, "the folded log has them", strings.Contains(strings.Join(fold(w.events("r")), ""), "Lost"), false)
	})
}

func TestRefusalFailsAtOnce(t *testing.T) {
	t.Parallel()
	eachFormat(t, func(t *testing.T, model string) {
		w := newWorld(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
			if r.Prompt == "key" {
				return scripted.Status(401, `{"error": {"message": "Incorrect key `+apiKey+`"}}`)
			}
			return scripted.Status(404, `{"error": {"message": "No model named test"}}`)
		})
		for prompt, words := range map[string]string{"key": "Incorrect key ***", "request": "No model named test"} {
			testkit.Contains(t, w.exits(1, "run", prompt, "--id", prompt, "--model", model).stderr, words)
			testkit.Equal(t, "status", w.show(prompt).Status, belay.Failed)
		}
		testkit.Equal(t, "model calls", w.asked(), []int{1, 1})
	})
}
