package run_test

import (
	"errors"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
)

// An attempt does what one in package runtime does, with a random model and calls that only leave their ids.
type attempt struct {
	run.Input
	out   run.Outcome
	files []string
	// read holds the messages that it takes from the inbox.
	read []string

	workflow *workflow
	kind     step.Kind
	ending   step.Ending
	early    bool
	// worked says that only the commit is left. Result is set once that is made.
	worked bool
	result *step.Result
}

// abandon has Temporal stop waiting for the attempt, which may go on all the same.
func (a *attempt) abandon() {
	if a.workflow.attempt == a {
		a.workflow.attempt = nil
	}
}

func (s *simulation) endAttempt(a *attempt) {
	a.abandon()
	s.attempts = slices.DeleteFunc(s.attempts, func(other *attempt) bool { return other == a })
}

// ask is the activity of the step that a workflow has scheduled, which does what package ahead does.
func (s *simulation) ask(w *workflow) {
	i := slices.IndexFunc(w.early, func(a *attempt) bool { return a.Record.Step.Number == w.last.Number })
	if i >= 0 && w.last.Next.Kind != step.Finish {
		a := w.early[i]
		w.early = w.early[i+1:]
		if slices.Contains(s.attempts, a) {
			w.attempt = a
		} else if a.result != nil {
			s.report(w, *a.result, true)
		}
		return
	}
	if len(w.early) > 0 && w.last.Number >= w.early[0].Record.Step.Number {
		if last := w.early[len(w.early)-1]; last.result == nil && slices.Contains(s.attempts, last) {
			s.abort(last, run.Failure{Status: belay.Running, Reason: "passed over"})
		}
		w.early = nil
	}
	a, rec, err := s.begin(w, w.last.Number, w.last.Next)
	switch w.attempt = a; {
	case errors.Is(err, run.ErrDone):
		s.report(w, rec.Position(), true)
	case err != nil:
		s.require(w.epoch != rec.Epoch, "a step of the present epoch was refused")
		s.closeWorkflow(w)
	}
}

func (s *simulation) begin(w *workflow, number int, next step.Next) (*attempt, run.Record, error) {
	rec, err := s.apply(w.run, run.Begin{Step: step.ID{Run: w.run, Epoch: w.epoch, Number: number}})
	if err != nil {
		return nil, rec, err
	}
	a := &attempt{Input: run.Input{Record: rec, Spec: s.spec, Awake: s.Awake}, workflow: w, kind: next.Kind, ending: next.Ending}
	s.attempts = append(s.attempts, a)
	s.checkBegin(a)
	return a, rec, nil
}

// report gives a workflow its step's result. Old says that the step may have begun before it was asked for.
func (s *simulation) report(w *workflow, result step.Result, old bool) {
	w.last, w.stepping = result, false
	if old && result.Next.Kind == step.Wait {
		s.nudge(*s.records[w.run])
	}
}

// follow may begin the step after one that has committed.
func (s *simulation) follow(a *attempt) {
	w := a.workflow
	if wanted := w.attempt == a || slices.Contains(w.early, a); !wanted || !a.result.LeadsOn() || len(w.early) >= 2 || s.oneIn(4) {
		return
	}
	if next, _, err := s.begin(w, a.result.Number+1, a.result.Next); err == nil {
		next.early, w.early = true, append(w.early, next)
	}
}

func (s *simulation) advanceAttempt(a *attempt) {
	w := a.workflow
	switch {
	case a.result != nil:
		s.follow(a)
		if w.attempt == a {
			s.report(w, *a.result, a.early)
		}
		s.endAttempt(a)
	case w.attempt == a && w.stopsStep() && s.oneIn(2):
		s.abort(a, run.Failure{Status: belay.Running, Reason: "interrupted"})
	case a.worked:
		s.commit(a)
	case !s.calm && s.oneIn(12):
		s.fail(a, pick(s, []*run.Failure{run.Retry(2, "flaky"), run.Retry(2, "flaky"), run.WaitForFix("no key")}))
	default:
		a.worked = true
		s.work(a)
	}
}

// writeAs carries out a command of an attempt's, which only the latest attempt of a run may get through.
func (s *simulation) writeAs(a *attempt, c run.Command) (run.Record, bool) {
	rec, err := s.apply(a.Record.ID, c)
	s.require((err == nil) == (s.truths[rec.ID].writer == a), "the fence let an old attempt write, or refused the latest")
	return rec, err == nil
}

func (s *simulation) abort(a *attempt, failure run.Failure) {
	if _, ok := s.writeAs(a, run.Abort{Fence: a.Record.Step.Fence, Failure: failure}); ok {
		s.truths[a.Record.ID].writer = nil
	}
	s.endAttempt(a)
}

func (s *simulation) fail(a *attempt, failure *run.Failure) {
	judged := a.Record.Judge(a.kind, *failure)
	if !judged.Status.Ended() {
		s.abort(a, judged)
		return
	}
	a.worked, a.out = true, run.Outcome{KeepsState: true, Effects: run.Effects{Next: step.End(a.Record.Turns, judged.Status, judged.Reason)}}
}

func (s *simulation) commit(a *attempt) {
	out := &a.out
	if out.Next.Kind == "" && out.Finished == nil {
		out.Next = run.Next(a.Input, out)
	}
	commit := run.Commit{Fence: a.Record.Step.Fence, Began: a.Record, Turn: a.Record.Turns}
	commit.StateHash, _ = digest.Parse(a.Record.Head.State)
	if !out.KeepsState {
		commit.StateHash, commit.Turn = s.save(simState{out.State, out.Messages, a.files}), out.State.Turn
		if out.EndsTurn(len(s.load(a.Record.Head.State).messages)) {
			out.Log(belay.Checkpoint{State: commit.StateHash.String()})
		}
	}
	commit.Effects = out.Effects
	before := *s.records[a.Record.ID]
	if rec, ok := s.writeAs(a, commit); ok {
		s.checkCommit(a, before, rec)
		a.result = new(rec.Position())
	} else {
		s.endAttempt(a)
	}
}

func (s *simulation) work(a *attempt) {
	rec, out := a.Record, &a.out
	if next, overruled := rec.Overruled(a.kind); overruled && a.kind != step.Finish {
		out.KeepsState, out.Next = true, next
		return
	}
	state := s.load(rec.Head.State)
	out.State, out.Messages, a.files, a.Results = state.State, state.messages, state.files, map[string]run.Record{}
	for _, child := range state.Children {
		stored, _ := s.Record(child.Run)
		if result, ready := run.ResultOf(rec.ID, child.Run, stored); ready && child.Run != "" {
			a.Results[child.Run] = result
		}
	}
	switch {
	case a.kind == step.Finish:
		s.finish(a)
	case a.kind == step.Resume:
		out.KeepsState = true
	case a.kind == step.Edit:
		a.files = strings.Fields(rec.EditedFiles(strings.Join(a.files, " ")))
		s.require(!slices.ContainsFunc(state.files, func(name string) bool { return !slices.Contains(a.files, name) }), "an edit undid a step")
		out.Tell("a person was here")
	case a.kind != run.Next(a.Input, out).Kind:
	case a.kind == step.Model:
		s.callModel(a)
	case a.kind == step.Tool:
		s.callTool(a)
	case a.kind == step.Merge:
		s.merge(a)
	case a.kind == step.Hook && (s.calm || s.oneIn(2)):
		out.State.Checked++
	case a.kind == step.Hook:
		out.Tell("the check failed")
	}
}

func (s *simulation) callModel(a *attempt) {
	rec, out := a.Record, &a.out
	s.checkWork(a)
	a.read = s.truths[rec.ID].sent[rec.Read:rec.Posted]
	var unread []model.Message
	for _, words := range a.read {
		unread = append(unread, model.Say(words))
	}
	out.ReadMessages(unread)
	if _, ok := s.writeAs(a, run.Append{Fence: rec.Step.Fence, Events: []belay.EventData{belay.TextDelta{Text: string(rec.Step.Fence)}, belay.Usage{InputTokens: 1}}}); ok {
		s.pay(rec.ID)
	}

	reply := model.Message{Role: model.Assistant, Parts: []model.Part{{Text: "said"}}}
	for n := s.IntN(3); n > 0 && !s.calm; n-- {
		reply.Parts = append(reply.Parts, model.Part{Call: &model.Call{ID: "call" + s.Random(0), Name: pick(s, s.tools)}})
	}
	out.Messages = slices.Concat(out.Messages, out.State.Queued)
	out.State.Turn, out.State.Queued, out.State.Checked = rec.Step.Turn, nil, 0
	out.AddReply(reply)
}

func (s *simulation) callTool(a *attempt) {
	rec, out, call := a.Record, &a.out, a.out.DueCall()
	switch {
	case rec.Interrupted():
		skipPending(a)
	case out.ChildFor(call) != nil:
		out.Unbind(a.Input, call, "")
		answer(a, call)
	case call.Name == run.DelegateTool && len(s.ids) >= 5:
		out.State.Children = append(out.State.Children, run.Child{Call: call.ID, Refusal: "no room"})
	case call.Name == run.DelegateTool:
		child := s.newRun("child"+s.Random(0), rec.ID)
		out.NewChildren = append(out.NewChildren, child)
		out.State.Children = append(out.State.Children, run.Child{Run: child.Record.ID, Call: call.ID, Background: s.oneIn(2)})
	case call.Name == "risky" && rec.Answer == nil:
		out.KeepsState, out.Next = true, step.WaitForPerson(out.State.Turn)
		out.Log(belay.InputRequested{ID: "request" + s.Random(0), Run: rec.ID, Kind: belay.Approval, Call: call.Event()})
	case call.Name == "risky" && !rec.Answer.Approved:
		answer(a, call)
	default:
		s.checkCall(a, call)
		if _, ok := s.writeAs(a, run.StartEffects{Fence: rec.Step.Fence}); ok {
			s.truths[rec.ID].callStarted = true
		}
		a.files = append(a.files, call.ID)
		answer(a, call)
	}
}

func answer(a *attempt, call model.Call) {
	a.out.Messages = append(a.out.Messages, model.Answer(call, "", false))
}

func skipPending(a *attempt) {
	for _, call := range a.out.Pending() {
		if a.out.ChildFor(call) != nil {
			a.out.Unbind(a.Input, call, "it was skipped")
		}
		answer(a, call)
	}
}

func (s *simulation) merge(a *attempt) {
	pending := a.out.Pending()
	i := slices.IndexFunc(a.out.State.Children, func(c run.Child) bool {
		return a.Results[c.Run].ID != "" && (len(pending) == 0 || c.Call == pending[0].ID)
	})
	child := a.Results[a.out.State.Children[i].Run]
	s.require(child.Status.Ended(), "the result of an open child was taken")
	if child.Status == belay.Completed {
		a.files = append(a.files, s.load(child.Head.State).files...)
	}
	a.out.DropChild(belay.ChildFinished{Run: child.ID})
	if len(pending) > 0 {
		answer(a, pending[0])
	} else {
		a.out.Tell("a child has ended")
	}
}

func (s *simulation) finish(a *attempt) {
	if head := a.Record.Head.Next; head.Kind == step.Finish {
		a.ending = head.Ending
	}
	if _, ok := s.writeAs(a, run.CancelChildren{Fence: a.Record.Step.Fence, Reason: "its parent has ended"}); ok {
		s.childrenAreCancelled(a.Record.ID)
	}
	a.out.Next, a.out.Finished = step.Next{Turn: a.Record.Turns, Ending: a.ending}, &belay.RunFinished{Status: a.ending.Status}
	skipPending(a)
}
