// Package doctor checks whether a run would work, and says what to fix if not.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/agent"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/cli/throwaway"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/files/workdir"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime/modelcall"
	"github.com/belay/belay/internal/server"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/temporal/dispatch"
)

// checkTimeout is how long one check may take.
const checkTimeout = time.Minute

// A Status is the outcome of a check.
type Status string

// The outcomes.
const (
	OK     Status = "ok"
	Failed Status = "failed"
	// Inconclusive means that the check could not tell.
	Inconclusive Status = "inconclusive"
)

// A Check is one finding.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	// Fix is set if the check failed.
	Fix string `json:"fix,omitempty"`
}

func finding(status Status, format string, args ...any) Check {
	return Check{Status: status, Detail: fmt.Sprintf(format, args...)}
}

func failed(problem error, fix string) Check {
	return Check{Status: Failed, Detail: problem.Error(), Fix: fix}
}

// Options say what to examine.
type Options struct {
	Profile belay.Profile
	// Thorough adds a short conversation with each model, which costs a few cents.
	Thorough bool
}

// Examine passes each finding on as it is made. It changes nothing, starts no
// server, and makes one small request to each model of the profile.
func Examine(ctx context.Context, dir home.Dir, opts Options, report func(Check)) {
	check := func(name string, do func(context.Context) Check) Status {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		c := do(ctx)
		c.Name = name
		report(c)
		return c.Status
	}
	settings, err := config.Load(dir.Config())
	if err != nil {
		check("config", func(context.Context) Check { return failed(err, "correct that file") })
		return // what it would have chosen is unknown
	}

	var offer store.Offer
	check("store", func(ctx context.Context) Check { return checkStore(ctx, dir, &offer) })
	if dir.InCluster() {
		check("workers", func(ctx context.Context) Check { return checkWorkers(ctx, dir) })
	} else {
		check("server", func(ctx context.Context) Check { return checkServer(ctx, dir) })
	}
	profile, err := settings.Complete(opts.Profile)
	for _, at := range places(settings, profile.Environment, opts.Profile.Environment == "") {
		status := check(at.environment, func(ctx context.Context) Check { return at.check(ctx, dir, offer) })
		if status == OK && at.environment == "sandbox" {
			check("files", func(ctx context.Context) Check { return checkOverlay(ctx, dir, workdir.ModeOf(settings.Overlay)) })
		}
	}

	var models []config.Model
	if err == nil {
		models, err = settings.Chain(profile)
	}
	if err != nil {
		check("model", func(context.Context) Check { return failed(err, "choose a model, and export its key") })
		return
	}
	if profile.Agent != "" {
		check("agent", func(ctx context.Context) Check { return checkAgent(ctx, dir, profile, models) })
	}
	for i, m := range models {
		t := &trial{caller: modelcall.New(providers.Dial), model: m, effort: profile.Effort, timeouts: settings.Timeouts(1)}
		status := check([]string{"model", "fallback"}[i], func(ctx context.Context) Check {
			if problem, usable := checkKey(ctx, dir, settings, m, offer); !usable {
				return problem
			}
			return t.checkAnswer(ctx)
		})
		if status != OK || !opts.Thorough {
			continue
		}
		for _, stage := range stages {
			check(stage.name, func(ctx context.Context) Check { return stage.run(t, ctx) })
		}
		check("cost", func(context.Context) Check { return finding(OK, "these checks took %s", t.spent) })
	}
}

// checkStore also reads what the server offers, if that is running.
func checkStore(ctx context.Context, dir home.Dir, offer *store.Offer) Check {
	if full := dir.Full(); full != "" {
		return failed(errors.New(full), "free some space")
	}
	s, err := store.Open(ctx, dir.Store())
	if err == nil {
		defer s.Close()
		err = s.Probe(ctx)
	}
	switch {
	case dir.InCluster() && err != nil:
		return failed(err, "check "+home.DatabaseVariable+", "+home.BucketVariable+" and the AWS variables")
	case dir.InCluster():
		return finding(OK, "the database and the bucket answer; `belay check` verifies their content")
	case err != nil:
		return failed(err, "make "+dir.Store().Dir+" writable, or set "+home.Variable+" to another directory")
	}
	if _, state := dir.Server(); state == home.Ready {
		*offer, _ = s.Queues.Offer(ctx, step.Queue) // without it, the checks only know less
	}
	return finding(OK, "%s can be read and written; `belay check` verifies its content", dir.Store().Dir)
}

func checkServer(ctx context.Context, dir home.Dir) Check {
	s, state := dir.Server()
	switch {
	case state == home.Stopped:
		return finding(Inconclusive, "it is not running; the first run starts it")
	case server.Abandoned(dir):
		return failed(errors.New("it has died, and nothing restarted it"), "run `belay server start`; its log is "+dir.Log())
	case state != home.Ready:
		return finding(Inconclusive, "it is starting; its log is %s", dir.Log())
	case s.Build != server.Build():
		return failed(errors.New("it is running another build of belay"), config.Restart(dir))
	}
	c, err := dispatch.Dial(ctx, dir, s.Temporal, zap.NewNop())
	if err != nil {
		return failed(err, config.Restart(dir))
	}
	defer c.Close()
	if _, err := c.DescribeTaskQueue(ctx, step.Queue, enums.TASK_QUEUE_TYPE_WORKFLOW); err != nil {
		return failed(err, config.Restart(dir))
	}
	return finding(OK, "pid %d answers, with its page at %s", s.PID, s.URL)
}

func checkWorkers(ctx context.Context, dir home.Dir) Check {
	c, err := dispatch.Connect(ctx, dir, zap.NewNop())
	if err != nil {
		return failed(err, "check TEMPORAL_ADDRESS and the other TEMPORAL variables")
	}
	defer c.Close()
	queue, err := c.DescribeTaskQueue(ctx, step.Queue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	if err != nil {
		return failed(err, "check TEMPORAL_NAMESPACE, and that the namespace exists")
	}
	if len(queue.GetPollers()) == 0 {
		return failed(errors.New("Temporal answers, and has seen no worker lately"), "run `belay worker`") //nolint:staticcheck // it is a name
	}
	seen := "Temporal has seen " + text.Count(len(queue.GetPollers()), "worker") + " lately; the checks below are of this machine"
	if dispatch.HasNoCredential(dir) {
		return finding(Inconclusive, "%s. %s", seen, dispatch.OpenWarning)
	}
	return finding(OK, "%s", seen)
}

// checkAgent starts an agent as a run would, and asks it nothing.
func checkAgent(ctx context.Context, dir home.Dir, profile belay.Profile, models []config.Model) Check {
	a, err := agent.Lookup(profile)
	if err != nil {
		return failed(err, "choose another agent, or correct the profile")
	}
	if err := config.CheckAgent(dir, profile, models); err != nil {
		return failed(err, "put that right, or choose another agent")
	}
	if a.Protocol == agent.Command {
		return finding(OK, "%s is installed, and was not run", a.Command)
	}
	described, err := throwaway.DescribeAgent(ctx, dir, profile)
	if err != nil {
		return failed(err, strings.TrimSuffix("see that it runs in the environment, or install it again with: "+a.Install, ", or install it again with: "))
	}
	can := map[bool]string{true: "can", false: "cannot"}
	return finding(OK, "%s started; it %s load a conversation, and %s use the run's tools",
		strings.TrimSpace(cmp.Or(described.Name, a.Command)+" "+described.Version), can[described.Conversation != "" && !a.Recap], can[described.Bridged])
}
