package loop

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/tools"
)

const basePrompt = `You are a software engineer who works alone on a task, in your own copy of the user's files. The user is away, so make sensible decisions and carry on until the task is done.

- Read the relevant code before you change it, and follow its conventions.
- Make the smallest change that does the whole job. Never weaken a test to make it pass.
- Check your work by running the project's tests or the program itself.
- Commands start in the project's directory. Use paths relative to it.
- Leave your changes in the files. Commit only if the task asks for that.

A reply with no tool call ends the task. Make it a short report: what you changed, how you checked it, and what remains undone or unsure.`

const offlinePrompt = `This environment has no network. The user's toolchains and downloaded packages are there, read-only. If the task needs anything more, say so in your report.`

const (
	readOnlyPrompt = `This run is read-only. A command that changes the project's files is rolled back.`
	planPrompt     = `Study the task first, and put your plan to the user with approve_plan. No file can be changed until they have approved one. If they reject it, make a better one.`
)

// systemPrompt is the same for every call of a run, so that services can cache it.
func systemPrompt(a *attempt.Attempt, offered tools.Set) string {
	return Sections(cmp.Or(a.Spec.Profile.System, basePrompt), overview(a), Circumstances(a), a.Session.Mask.Hide(offered.Instructions()), a.Spec.Instructions, a.Spec.Profile.Instructions)
}

// overview spares the model its first look around. A profile with a system prompt of its own goes without.
func overview(a *attempt.Attempt) string {
	p := a.Spec.Profile
	if a.Spec.Overview == "" || p.System != "" {
		return ""
	}
	system := runtime.GOOS + " on " + runtime.GOARCH
	if a.Session.Capabilities.Remote {
		system = "linux"
	}
	if p.Image != "" {
		system += ", in the image " + p.Image
	}
	return Sections(a.Spec.Overview+" Commands run under "+system+".", describeLimits(p.Limits))
}

func describeLimits(l belay.Limits) string {
	var limits []string
	add := func(set bool, limit string) {
		if set {
			limits = append(limits, limit)
		}
	}
	add(l.Turns > 0, text.Count(l.Turns, "turn"))
	add(l.Tokens > 0, text.Count(l.Tokens, "token"))
	add(l.Time > 0, l.Time.String())
	add(l.CostUSD > 0, fmt.Sprintf("$%g", l.CostUSD))
	if limits == nil {
		return ""
	}
	return "The run is stopped once it has taken " + strings.Join(limits, ", or ") + " in all."
}

// Sections joins those that are not empty.
func Sections(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(section string) bool { return section == "" }), "\n\n")
}

// Circumstances tells an agent what the run's profile means for its work.
func Circumstances(a *attempt.Attempt) string {
	p := a.Spec.Profile
	var told []string
	add := func(wanted bool, section string) {
		if wanted {
			told = append(told, section)
		}
	}
	add(a.Session.Offline(), offlinePrompt)
	allowed := strings.Join(hosts.Allowed(p).Beyond(nil), ", ")
	add(a.Session.Capabilities.Proxy && p.Network, "Commands can reach any public address over TCP, and none on the user's machine or private networks.")
	add(allowed != "", "Commands can reach these hosts, where packages stands for the package registries: "+allowed+".")
	for _, name := range slices.Sorted(maps.Keys(p.Services)) {
		add(true, fmt.Sprintf("The service %s is kept running for you, with its output in %s: %s", name, a.Session.ServicePlace().Log(name), p.Services[name].Run))
	}
	add(p.ReadOnly, readOnlyPrompt)
	add(p.PlanFirst, planPrompt)
	plain := slices.DeleteFunc(slices.Clone(p.Secrets), func(name string) bool {
		_, bound := p.SecretHosts[name]
		return bound
	})
	add(len(plain) > 0, "Commands have these secrets as variables, which output shows as "+secret.Hidden+": "+strings.Join(plain, ", ")+".")
	for _, name := range slices.Sorted(maps.Keys(p.SecretHosts)) {
		add(true, fmt.Sprintf("The variable %s holds a placeholder. Use it as the secret itself: it becomes that in the headers, or the user and password, of HTTPS requests to %s.",
			name, strings.Join(p.SecretHosts[name], ", ")))
	}
	add(len(p.SecretFiles) > 0, "Commands can read these files, whose values output shows as "+secret.Hidden+": "+strings.Join(p.SecretFiles, ", ")+".")
	add(a.Spec.Withheld != "", "The user has these files, which your copy lacks because they hold credentials: "+a.Spec.Withheld+".")
	add(p.Verify != "", "When you stop, this command must succeed: "+p.Verify)
	add(p.Verify != "" && len(p.Protect) > 0, "It sees these paths as they were at the start, whatever you do to them: "+strings.Join(p.Protect, ", ")+".")
	add(p.OutputSchema != nil, "Your last reply must be nothing but JSON that fits this schema: "+string(p.OutputSchema))
	return Sections(told...)
}
