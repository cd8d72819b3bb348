package tests

import (
	"regexp"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/doctor"
	"github.com/belay/belay/internal/model/catalog"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
)

func changes(events []belay.Event) (made []string) {
	for _, repaired := range all[belay.RequestRepaired](events) {
		made = append(made, repaired.Change)
	}
	return made
}

func TestModelsAreListed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, nil)
	w.model.Serve("claude-next", scripted.Model{Window: 2_000_000, MaxOutput: 256_000, TextOnly: true, Listed: true})
	w.model.Serve("claude-sonnet-5-6", scripted.Model{Listed: true})
	table := regexp.MustCompile(` +`).ReplaceAllString(w.belay("models"), " ")
	testkit.Contains(t, table, "anthropic/claude-next 2,000,000 256,000 ? ? ? ? text only\n", "responses/claude-next 2,000,000",
		"anthropic/claude-sonnet-5-6 1,000,000 128,000 2 0.1 10 low medium high xhigh max")
	testkit.Equal(t, "as JSON", decode[[]catalog.Offer](t, w.belay("models", "keyless", "--json"))[0],
		catalog.Offer{ID: "keyless/claude-next", Facts: catalog.Facts{Window: 2_000_000, MaxOutput: 256_000, TextOnly: true}})

	w.model.AcceptOnly(otherKey)
	o := w.exits(0, "models", "openai")
	testkit.Contains(t, o.stderr, "openai gave no list", "the key has expired")
	testkit.Contains(t, o.stdout, "openai/gpt-6.2-sol", "above 272,000: 4 in, 15 out")
	w.exits(1, "models", "responses")
	w.refuses("the providers are anthropic, azure", "models", "nobody")
}

// obliging does what `belay doctor --thorough` asks.
func obliging(r scripted.Request) (reply scripted.Reply) {
	password := regexp.MustCompile(`password is \w+`).FindString(string(r.Body))
	switch {
	case r.Images > 0 && r.TurnsSinceSaid == 0 && strings.Contains(r.LastSaid(), "colour"):
		reply = scripted.Say("Red")
	case strings.Contains(r.Prompt, "primes") && password == "":
		reply = scripted.Use("read", "path", "660.txt")
	default:
		reply = scripted.Say("The " + password)
	}
	reply.Thinks = true
	return reply
}

func TestThoroughDoctorSaysWhatFailed(t *testing.T) {
	t.Parallel()
	eachFormat(t, func(t *testing.T, model string) {
		w := newWorld(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply {
			switch {
			case r.Model == "test-no-tools":
				return scripted.Say("I cannot.")
			case r.Model == "test-mangled" && regexp.MustCompile(`"(signature|encrypted_content)":`).Match(r.Body):
				return scripted.Status(400, "Invalid signature")
			case r.Model == "test-no-summary" && len(r.Tools) == 0:
				return scripted.Say("")
			}
			return obliging(r)
		})
		w.configure("models: {" + model + "-no-cache: {price: {input: 1, output: 1, cache_read: 0.1}}}\n")
		for _, name := range []string{"test", "test-no-tools", "test-mangled", "test-no-summary"} {
			w.model.Serve(name, scripted.Model{Window: 100_000})
		}
		w.model.Serve("test-blind", scripted.Model{Window: 100_000, TextOnly: true})
		for suffix, want := range map[string]string{"": "", "-no-tools": "tool call", "-mangled": "thinking", "-no-summary": "compaction", "-blind": "image", "-no-cache": "cache"} {
			o := w.try("doctor", "--thorough", "--json", "--model", model+suffix)
			byStatus := map[doctor.Status][]string{}
			for _, c := range decode[[]doctor.Check](t, o.stdout) {
				byStatus[c.Status] = append(byStatus[c.Status], c.Name)
			}
			testkit.Equal(t, "what failed for "+model+suffix, strings.Join(byStatus[doctor.Failed], ", "), want)
			testkit.Equal(t, "exit code", o.code, min(len(want), 1))
			if suffix == "" {
				testkit.Equal(t, "what passed", byStatus[doctor.OK], []string{"store", "local", "remote", "model", "tool call", "thinking", "compaction", "image", "cache", "cost"})
			}
		}
		testkit.Equal(t, "refusals", w.model.TakeRefusals(), []string{"this model does not support image input"})
	})
}

func TestEffortFlag(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, func(r scripted.Request) scripted.Reply { return scripted.Say("effort " + r.Effort) })
	w.refuses(`the effort "hard" is not one of none, minimal, low`, "run", "work", "--effort", "hard")
	testkit.Equal(t, "at the start", w.belay("run", "work", "--id", "r", "--effort", "High"), "effort high\n")
	w.refuses("is not one of", "send", "r", "more", "--effort", "hard")
	w.belay("send", "r", "more", "--effort", "low")
	testkit.Equal(t, "after a message", w.answer("r"), "effort low")
	o := w.exits(0, "fork", "r", "more", "--effort", "xhigh", "--model", "anthropic/claude-sonnet-4-6")
	testkit.Contains(t, o.stdout+o.stderr, "effort high\n", "has no effort xhigh, so it gets high")
}
