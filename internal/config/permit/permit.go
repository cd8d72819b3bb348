// Package permit decides whether a tool call may run.
package permit

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
)

// A Decision is what becomes of a call. A greater one is stricter.
type Decision int

// The decisions.
const (
	Allow Decision = iota
	Ask
	Deny
)

// A Verdict is a decision, with the rule that made it if there was one.
type Verdict struct {
	Decision
	Rule string
}

// Stricter returns the stricter of two verdicts, and v if they agree.
func (v Verdict) Stricter(other Verdict) Verdict {
	if other.Decision > v.Decision {
		return other
	}
	return v
}

// A Policy is a set of rules. The zero value allows everything.
type Policy []rule

type rule struct {
	Verdict
	tool, pattern string
}

var ruleSyntax = regexp.MustCompile(`(?s)^([\w*-]+)\s*(?:\(\s*(\S.*?)\s*\))?$`)

// New reads the rules of a profile.
func New(p belay.Permissions) (policy Policy, _ error) {
	for decision, rules := range [][]string{Allow: p.Allow, Ask: p.Ask, Deny: p.Deny} {
		for _, written := range rules {
			parts := ruleSyntax.FindStringSubmatch(strings.TrimSpace(written))
			if parts == nil {
				return nil, fmt.Errorf("the rule %q is not TOOL or TOOL(PATTERN), like bash(git status *)", written)
			}
			r := rule{Verdict{Decision(decision), written}, strings.ToLower(parts[1]), parts[2]}
			switch name, pattern := r.argument(); {
			case pattern != "" && (name == "command" && r.tool == "bash" || name == "path" && isFileTool(r.tool)):
				return nil, fmt.Errorf("the rule %q takes its pattern alone, like %s(%s)", written, r.tool, pattern)
			case r.pattern == "" || r.tool == "bash":
			case isFileTool(r.tool) && !doublestar.ValidatePattern(r.pattern):
				return nil, fmt.Errorf("the rule %q does not hold a pattern of paths, like src/**", written)
			case !isFileTool(r.tool) && !strings.Contains(r.pattern, "="):
				return nil, fmt.Errorf("the rule %q must name an argument, like %s(NAME=PATTERN)", written, r.tool)
			}
			policy = append(policy, r)
		}
	}
	return policy, nil
}

// Tools returns the name or pattern of the tool in each rule.
func (p Policy) Tools() (names []string) {
	for _, r := range p {
		names = append(names, r.tool)
	}
	return names
}

// Judge decides on a call whose arguments fit its tool.
func (p Policy) Judge(tool string, arguments json.RawMessage, at Place) Verdict {
	if len(p) == 0 {
		return Verdict{}
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(arguments, &fields) // then no pattern matches
	argument := func(name string) (value string) {
		if json.Unmarshal(fields[name], &value) != nil {
			return string(fields[name])
		}
		return value
	}
	tool = strings.ToLower(tool)
	switch {
	case tool == "bash":
		return p.judgeScript(argument("command"), at)
	case isFileTool(tool):
		return p.judgePath(tool, argument("path"), at)
	}
	return p.decide(tool, func(r rule) bool {
		name, pattern := r.argument()
		return text.Match(pattern, argument(name))
	})
}

// argument returns the two sides of a pattern like NAME=PATTERN.
func (r rule) argument() (name, pattern string) {
	name, pattern, _ = strings.Cut(r.pattern, "=")
	return strings.TrimSpace(name), strings.TrimSpace(pattern)
}

// decide returns the strictest of the most specific rules that apply.
func (p Policy) decide(tool string, matches func(rule) bool) (verdict Verdict) {
	best := -1
	for _, r := range p {
		if !text.Match(r.tool, tool) || r.pattern != "" && !matches(r) {
			continue
		}
		rank := slices.Index([]bool{r.pattern != "", r.tool == tool, r.tool != "*", true}, true)
		if best < 0 || rank < best || rank == best && r.Decision > verdict.Decision {
			best, verdict = rank, r.Verdict
		}
	}
	return verdict
}
