package run

import (
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
)

// Facts returns what a person wants to know of a run at a glance, beside its status and its cost.
func Facts(r belay.Run) []string {
	facts := []string{r.Dir}
	if r.Verdict != nil {
		facts = append(facts, strings.Join(append([]string{r.Verdict.String()}, Caveats(*r.Verdict, 3)...), "; "))
	}
	if r.Changes != nil {
		facts = append(facts, r.Changes.String())
	}
	if r.PullRequest != nil {
		facts = append(facts, "pull request "+r.PullRequest.String())
	}
	return facts
}

// Caveats says what to look at before trusting a verdict. It names up to limit files of each kind.
func Caveats(v belay.Verdict, limit int) (all []string) {
	if v.Touched == nil {
		return nil
	}
	add := func(what string, files []string) {
		if len(files) > 0 {
			all = append(all, what+": "+text.List(files, limit))
		}
	}
	add("changes that the check did not see", v.Touched.Protected)
	add("changed tests", v.Touched.ChangedTests)
	add("deleted tests", v.Touched.DeletedTests)
	return all
}
