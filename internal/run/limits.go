package run

import (
	"cmp"
	"fmt"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
)

// Spend is what counts against limits.
type Spend struct {
	Turns int
	Usage belay.Usage
	Time  time.Duration
}

// Spend returns the run's, with the estimates for calls that reported none. Awake is as in [World].
func (r Record) Spend(awake func(since time.Time) time.Duration) Spend {
	return Spend{r.PaidTurns, r.Usage.Plus(r.Unreported).Plus(r.Estimated), r.Age(awake)}
}

// Reached says which limit the spend has reached and how the run can go on, or returns two empty strings.
func (s Spend) Reached(limits belay.Limits) (reason, fix string) {
	reached := func(what, flag string) (string, string) {
		return "reached the limit of " + what, "pass a higher " + flag
	}
	switch u := s.Usage; {
	case limits.Turns > 0 && s.Turns >= limits.Turns:
		return reached(text.Count(limits.Turns, "turn"), "--max-turns")
	case limits.Tokens > 0 && u.InputTokens+u.OutputTokens >= limits.Tokens:
		return reached(text.Count(limits.Tokens, "token"), "--max-tokens")
	case limits.Time > 0 && s.Time >= limits.Time:
		return reached(fmt.Sprint(limits.Time, " of time"), "--max-time")
	case limits.CostUSD > 0 && u.CostUSD != nil && *u.CostUSD >= limits.CostUSD:
		return reached(fmt.Sprintf("$%g in cost", limits.CostUSD), "--max-cost")
	case limits.CostUSD > 0 && u.CostUSD == nil && u.InputTokens > 0:
		return "spent tokens at an unknown price, so that its limit on cost cannot hold", "fork it instead"
	}
	return "", ""
}

// LimitReached says which limit the run has reached once an outcome counts, or "".
func LimitReached(in Input, out *Outcome) string {
	turns := in.Record.PaidTurns
	if out.State.Turn > in.Record.Turns {
		turns++
	}
	reason, _ := Spend{Turns: turns}.Reached(in.Spec.Profile.Limits)
	return cmp.Or(reason, in.SpendReached(out.Spent))
}

// SpendReached says which limit on tokens, cost or time the run or its family has reached with some more usage, or "".
func (in Input) SpendReached(more belay.Usage) string {
	own := in.Record.Spend(in.Awake)
	if reason, _ := (Spend{Usage: own.Usage.Plus(more), Time: own.Time}).Reached(in.Spec.Profile.Limits); reason != "" {
		return reason
	}
	for _, ancestor := range in.Ancestors {
		if reason, _ := (Spend{Usage: ancestor.Spend(in.Awake).Usage.Plus(more)}).Reached(ancestor.Limits); reason != "" {
			return "its family " + reason
		}
	}
	if in.OwnerRemoved {
		return "its owner is no longer a user; a fork can go on"
	}
	if in.Budget > 0 && in.OwnerSpent+*cmp.Or(more.CostUSD, new(0.0)) >= in.Budget {
		return fmt.Sprintf("its owner has spent this month's budget of $%g", in.Budget)
	}
	return ""
}

const (
	// nearShare is how much of a limit is spent when the model is warned.
	nearShare = 0.85
	// leastTurnsToWarn keeps a warning from taking up a run of a few turns.
	leastTurnsToWarn = 10
)

// NearLimit says what is left of a limit that the run or its family has nearly reached, or "".
func (in Input) NearLimit() string {
	if left := in.Record.Spend(in.Awake).near(in.Spec.Profile.Limits); left != "" {
		return left
	}
	for _, ancestor := range in.Ancestors {
		if left := (Spend{Usage: ancestor.Spend(in.Awake).Usage}).near(ancestor.Limits); left != "" {
			return left
		}
	}
	return ""
}

func (s Spend) near(limits belay.Limits) string {
	isNear := func(spent, limit float64) bool { return limit > 0 && spent >= nearShare*limit }
	tokens, cost := s.Usage.InputTokens+s.Usage.OutputTokens, *cmp.Or(s.Usage.CostUSD, new(0.0))
	switch {
	case limits.Turns >= leastTurnsToWarn && isNear(float64(s.Turns+1), float64(limits.Turns)):
		return text.Count(limits.Turns-s.Turns, "turn")
	case isNear(float64(tokens), float64(limits.Tokens)):
		return text.Count(limits.Tokens-tokens, "token")
	case isNear(s.Time.Seconds(), limits.Time.Seconds()):
		return (limits.Time - s.Time).Round(time.Second).String()
	case isNear(cost, limits.CostUSD):
		return fmt.Sprintf("$%.2f", limits.CostUSD-cost)
	}
	return ""
}

// WarnOfLimits tells the model once that a limit is near, and again when that has been raised.
func WarnOfLimits(in Input, out *Outcome) {
	left := in.NearLimit()
	switch {
	case left != "" && !out.State.Warned:
		out.Tell("Only " + left + " can be spent before a limit ends this run. Leave the files in working order, and then report what is done and what remains.")
	case left == "" && out.State.Warned:
		out.Tell("The limit that you were warned of has been raised, so there is room for the whole task.")
	}
	out.State.Warned = left != ""
}

// TimeLeft returns what remains of the run's time limit, if it has one.
func (in Input) TimeLeft() (_ time.Duration, limited bool) {
	limit := in.Spec.Profile.Limits.Time
	return limit - in.Record.Age(in.Awake), limit > 0
}
