package run

import (
	"cmp"
	"fmt"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run/step"
)

// MaxSummary is the length of a task's summary, in characters.
const MaxSummary = 200

// A Record is what changes about a run, beside its [State]. The store keeps one for each.
type Record struct {
	// The public part has a key of its own, so that no field which it gains can clash with one below.
	belay.Run `json:"run"`

	// Key identifies the task, to tell a repeated start from a clash of ids.
	Key string `json:"key"`
	// OwnerID is that of the user who owns the run. It is empty for whoever has the home itself.
	OwnerID string `json:"owner_id,omitempty"`
	// Spec names the run's [Spec]. The four fields after it repeat what that says.
	Spec         digest.Hash  `json:"brief"`
	Verify       string       `json:"verify,omitempty"`
	Limits       belay.Limits `json:"limits,omitzero"`
	Confidential bool         `json:"confidential,omitempty"`
	Notifies     bool         `json:"notifies,omitempty"`

	// ForkedAt is the turn of the parent's that a fork started from.
	ForkedAt int `json:"forked_at,omitempty"`
	// ParentEpoch is the epoch in which a child's parent started it.
	ParentEpoch int `json:"parent_epoch,omitempty"`
	// Applies lists what `belay apply` has done and not undone, oldest first.
	Applies []ApplyRecord `json:"applied,omitempty"`

	// Following goes with the run's pull request, and PullSaves counts the changes to the two.
	Following Following `json:"following,omitzero"`
	PullSaves int       `json:"pull_saves,omitempty"`

	// Synced says that the run has taken in commits from outside.
	Synced bool `json:"synced,omitempty"`

	// MachineKey is that of the machine which the run has now, if any.
	MachineKey string `json:"machine_key,omitempty"`

	// Epoch rises each time that the run goes on in a new workflow.
	Epoch int `json:"epoch"`
	// Head is the result of the last step that committed.
	Head step.Result `json:"head"`
	// Step is the last step that began.
	Step StepProgress `json:"step"`
	// EffectsStarted counts the attempts that have had an effect since the state last changed.
	EffectsStarted int `json:"acts,omitempty"`
	// Watched counts those of them whose traffic went through a proxy, and SentTo names a host that one has sent to.
	Watched  int    `json:"watched,omitempty"`
	SentTo   string `json:"sent_to,omitempty"`
	Steering `json:"steering,omitzero"`
	// PaidTurns counts the turns that this run has taken itself, undone ones included.
	PaidTurns int `json:"taken"`
	// Elapsed is how long the run had been at work when it was last updated.
	Elapsed time.Duration `json:"elapsed"`
	// Unreported estimates the spend of model calls whose service never reported any.
	// Estimated does so for the latest call, whose service still may.
	Unreported belay.Usage `json:"unreported,omitzero"`
	Estimated  belay.Usage `json:"owed,omitzero"`
	// Context is the size of the largest model call since the last checkpoint, in tokens.
	Context int64 `json:"context,omitempty"`
	Span    Span  `json:"span"`
	// Moved is not stored. [Begin] sets it if the attempt before was another worker's.
	Moved bool `json:"-"`
}

// StepProgress is what is known of the attempts at one step.
type StepProgress struct {
	Number int `json:"number"`
	Turn   int `json:"turn"`
	// Fence is that of the one attempt that may write. It is empty once that has committed or aborted.
	Fence Fence `json:"fence,omitempty"`
	// Tries counts the attempts that began.
	Tries int `json:"tries"`
	// Interruption says why a person wants the attempt stopped. Redo says that they
	// want the step made again, whatever it had done.
	Interruption string `json:"cut,omitempty"`
	Redo         bool   `json:"redo,omitempty"`
	// Failures counts the attempts that ended in a [Failure] with a limit.
	// SameFailures counts the latest of those, which all had the limit FailureLimit.
	Failures     int `json:"strikes,omitempty"`
	SameFailures int `json:"alike,omitempty"`
	FailureLimit int `json:"limit,omitempty"`
	// Refusal is set once the run's own model has refused to answer.
	Refusal Refusal `json:"refusal,omitzero"`
	// WaitsFor names the model service whose key or quota the last attempt lacked.
	// Until is when that quota is reset, if it is known.
	WaitsFor string    `json:"waits_for,omitempty"`
	Until    time.Time `json:"until,omitzero"`
}

// A Refusal is a model's reason for not answering.
type Refusal struct {
	Model  string `json:"model"`
	Reason string `json:"reason"`
}

// A Span places a run in a trace, from when it starts or goes on until it ends.
// It is stored so that every worker gives it the same ids, which are hexadecimal.
type Span struct {
	Trace  string    `json:"trace"`
	ID     string    `json:"id"`
	Parent string    `json:"parent,omitempty"`
	Began  time.Time `json:"began"`
}

func (m *member) openSpan() {
	w := m.family.world
	m.Span.Trace, m.Span.ID, m.Span.Began = cmp.Or(m.Span.Trace, w.Random(16)), w.Random(8), w.Now()
}

// Settings is a stored [Spec], with what a record repeats of it.
type Settings struct {
	Spec    digest.Hash
	Profile belay.Profile
	// Replaced says that it is another profile, which may allow less than the run's children have.
	Replaced bool
	// Granted, if set, is what they open of the network that the run's did not.
	Granted *belay.AccessGranted
}

// Adopt gives the record other settings.
func (r *Record) Adopt(s Settings) {
	p := s.Profile
	if r.Verify != "" && r.Verify != p.Verify { // another command has yet to give its own verdict
		r.Verdict = nil
	}
	if r.Environment != p.Environment {
		r.Machine = ""
	}
	r.Spec, r.Profile, r.Model, r.Agent, r.Environment, r.Image = s.Spec, p.Name, p.Model, p.Agent, p.Environment, p.Image
	r.Verify, r.Limits, r.Metadata, r.Confidential, r.Notifies = p.Verify, p.Limits, p.Metadata, p.Confidential, p.Notify != belay.Notify{}
	r.Hosts.Network, r.Hosts.Allowed = p.Network, hosts.Allowed(p).Beyond(nil)
}

// maxShownAnswer is how much of an answer goes to Temporal.
const maxShownAnswer = 4 << 10

// Position returns the result that a workflow should go on from. A step that
// began after the head and never committed keeps its number, so that its tries
// are remembered.
func (r Record) Position() step.Result {
	from := r.Head
	from.Number, from.Worker = max(from.Number, r.Step.Number-1), r.Worker
	from.Environment, from.Machine = r.Environment, r.Machine
	if r.Status.Ended() {
		from.Answer = text.Clip(r.Output, maxShownAnswer)
	}
	if r.Verdict != nil {
		from.Verdict = r.Verdict.String()
	}
	if r.Confidential {
		return from.Redacted()
	}
	return from
}

// Launch describes the run's workflow, as it would start now.
func (r Record) Launch() step.Launch {
	task, details := r.Task, fmt.Sprintf("%s on %s, in %s", r.Model, r.Dir, r.Environment)
	if r.Confidential {
		task, details = step.Withheld, r.Model+" in "+r.Environment
	}
	attributes := [][2]string{{step.StatusAttribute, string(belay.Running)}, {step.ModelAttribute, r.Model}, {step.ProfileAttribute, r.Profile}}
	if r.Parent != "" {
		attributes = append(attributes, [2]string{step.ParentAttribute, r.Parent})
	}
	return step.Launch{
		Start: step.Start{Run: r.ID, Epoch: r.Epoch, Task: task, From: r.Position()},
		Epoch: step.Epoch{Number: r.Epoch, Created: r.Created}, Attributes: attributes,
		// Temporal takes 400 bytes of summary.
		Summary: text.Markdown(text.Line(task, 80)), Details: text.Markdown(text.Line(details, 1000)),
	}
}

// stepIsOpen reports whether a step has begun and has yet to commit.
func (r Record) stepIsOpen() bool { return r.Step.Number > r.Head.Number }

// Nudge returns what the run's workflow needs to hear, if anything.
func (r Record) Nudge() (_ step.Nudge, due bool) {
	if r.Step.Interruption != "" && r.stepIsOpen() {
		return step.Nudge{Interrupt: r.Step.Number}, true
	}
	return step.Nudge{}, r.Head.Next.Kind == step.Wait && r.Status == belay.Running && r.Joining == nil && r.Step.Fence == ""
}

// trustAttempt is how long an attempt that writes nothing is taken to be alive.
const trustAttempt = 5 * time.Minute

// CheckAt returns from when the workflow of a busy run should be checked. An attempt that is under way sees to that itself.
func (r Record) CheckAt() time.Time {
	if _, undelivered := r.Nudge(); undelivered || r.Step.Fence == "" {
		return r.Updated
	}
	return r.Updated.Add(trustAttempt)
}

// Age returns how long the run has been at work. Awake is as in [World].
func (r Record) Age(awake func(since time.Time) time.Duration) time.Duration {
	if r.Status != belay.Pending && r.Status != belay.Running {
		return r.Elapsed
	}
	return r.Elapsed + awake(r.Updated)
}

// WaitsFor returns the model service whose key or quota the run is waiting for, or "".
func (r Record) WaitsFor() string {
	if !r.stepIsOpen() {
		return ""
	}
	return r.Step.WaitsFor
}

// UpdateClock only records how long the run has been at work, so that other
// processes know of the time that this one has slept.
type UpdateClock struct{}

func (UpdateClock) apply(*member) error { return nil }

// SkipDowntime takes the time since the run last changed off its clock. A server
// that was down must not use up a run's time limit.
type SkipDowntime struct{}

func (SkipDowntime) apply(m *member) error {
	m.Elapsed = m.stored.Elapsed
	return nil
}
