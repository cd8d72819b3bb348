package starter

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/forge"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/temporal/dispatch"
	"github.com/belay/belay/internal/temporal/job"
)

const (
	// settingsFile is a task file on a repository's default branch, for the runs that its issues start.
	settingsFile = ".belay.yaml"
	// lookBack is how long an issue is watched after it last changed.
	lookBack = 7 * 24 * time.Hour
	// editSlack is how much later than a trigger a forge may date the change to the issue that it makes.
	editSlack = 5 * time.Second
)

// Watch keeps no state but at the forge: a trigger is new until Belay's comment on it is there.
func (j jobs) Watch(ctx context.Context, subject string) (job.Polled, error) {
	ctx = crash.In(ctx, "watch")
	forgeName, name, _ := strings.Cut(subject, "/")
	settings, err := config.Load(j.home.Config())
	f := settings.AllForges()[forgeName]
	profile, watched := f.Watch[name]
	if err == nil && !watched {
		return job.Polled{Done: true}, nil
	}
	repo, openErr := j.openForge(ctx, settings, f.URL+"/"+name)
	if err = cmp.Or(err, openErr); err == nil {
		err = watcher{j.Client, repo, profile}.look(ctx)
	}
	if limit, ok := errors.AsType[*forge.RateLimit](err); ok {
		return job.Polled{Wait: time.Until(limit.Until)}, nil
	}
	if err != nil {
		err = errors.New(err.Error()) // which is tried again, since a person may mend whatever it is
	}
	return job.Polled{Wait: f.Poll}, err
}

// A watcher starts the runs that the issues of one repository ask for.
type watcher struct {
	*Client
	repo    forgeRepo
	profile string
}

func (w watcher) look(ctx context.Context) (failures error) {
	// The same question all day long gets the answer that nothing has changed.
	issues, err := w.repo.OpenIssues(ctx, time.Now().Add(-lookBack).Truncate(24*time.Hour))
	for _, issue := range issues {
		if seen, _ := w.seenIssues.Load(issue.URL); seen == issue.Updated.Unix() {
			continue
		}
		if err := w.lookAt(ctx, issue); err != nil {
			failures = errors.Join(failures, err)
		} else if time.Since(issue.Updated) > time.Minute { // or a change in the same second could be missed
			w.seenIssues.Store(issue.URL, issue.Updated.Unix())
		}
	}
	return cmp.Or(err, failures)
}

func (w watcher) lookAt(ctx context.Context, issue forge.Issue) error {
	triggers, err := w.newTriggers(ctx, issue)
	if err != nil || len(triggers) == 0 {
		return err
	}
	// Whoever triggers a run vouches for the text as it was then.
	byWriter, err := w.repo.CanWrite(ctx, issue.Author)
	vouched := byWriter || issue.Updated.Before(triggers[len(triggers)-1].Time.Add(editSlack))
	for _, trigger := range triggers {
		var answer string
		if err == nil {
			answer, err = w.act(ctx, issue, trigger, vouched)
		}
		if err == nil {
			crash.Point(ctx, "started")
			err = w.repo.sayOnce(ctx, issue.Number, trigger.Key, answer)
		}
	}
	return err
}

// newTriggers returns the mentions and the latest labeling, by people who may write, that have no answer. The oldest is first.
func (w watcher) newTriggers(ctx context.Context, issue forge.Issue) (triggers []forge.Post, err error) {
	settings := w.repo.config
	var comments []forge.Post
	if issue.Comments > 0 {
		comments, err = w.repo.Comments(ctx, issue.Number)
	}
	if err == nil && slices.ContainsFunc(issue.Labels, func(label string) bool { return strings.EqualFold(label, settings.Label) }) {
		triggers, err = w.repo.Labelings(ctx, issue.Number, settings.Label)
	}
	triggers = triggers[max(0, len(triggers)-1):]
	// A line that only quotes a mention is none.
	mention := regexp.MustCompile(`(?im)^(?:[^>\n].*?)??(?:^|[^\w` + "`" + `>])` + regexp.QuoteMeta(settings.Mention) + `(?:$|[^\w/-])`)
	for _, post := range append([]forge.Post{issue.Post}, comments...) {
		if mention.MatchString(post.Text) {
			triggers = append(triggers, post)
		}
	}
	triggers = slices.DeleteFunc(triggers, func(trigger forge.Post) bool {
		said, saidErr := w.repo.hasSaid(ctx, comments, trigger.Key)
		err = cmp.Or(err, saidErr)
		return said || time.Since(trigger.Time) > lookBack
	})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(triggers, func(a, b forge.Post) int { return a.Time.Compare(b.Time) })
	return w.repo.trusted(ctx, triggers)
}

var notInID = regexp.MustCompile(`^[\W_]+|[^\w-]+`)

// act starts a trigger's run, or passes it on to the run that is at work on the issue. It returns what to say there.
func (w watcher) act(ctx context.Context, issue forge.Issue, trigger forge.Post, vouched bool) (answer string, _ error) {
	w.Client = w.For(access.Operator(trigger.Author, "forge"), nil)
	address := fmt.Sprint(w.repo.config.Address(), "/issues/", issue.Number)
	sum := sha256.Sum256([]byte(address + trigger.Key))
	id := strings.TrimLeft(fmt.Sprintf("%.40s-%d-%x", notInID.ReplaceAllString(path.Base(w.repo.config.Name), ""), issue.Number, sum[:2]), "-")
	earlier, err := w.List(ctx, Query{Labels: map[string]string{job.IssueLabel: address}})
	active := slices.IndexFunc(earlier.Runs, func(r belay.Run) bool {
		return r.PullRequest != nil && r.PullRequest.Following
	})
	switch {
	case err != nil:
		return "", err
	case slices.ContainsFunc(earlier.Runs, func(r belay.Run) bool { return r.ID == id }):
	case active >= 0:
		id = earlier.Runs[active].ID
		if trigger.Text != "" {
			_, err = w.Send(ctx, id, Message{Text: quotePosts([]forge.Post{trigger})[0], Key: trigger.Key})
		}
		if errors.Is(err, belay.ErrInvalid) {
			return fmt.Sprintf("Belay's run `%s` could not take this.", id), nil
		}
		return fmt.Sprintf("Belay's run `%s` is on this already.", id), err
	case !vouched:
		return "Belay has not started, since the issue has changed after it was asked to. If its text is still right, ask again.", nil
	default:
		if err := w.startRun(ctx, issue, belay.Task{ID: id, Issue: address, Repo: w.repo.config.Address(), PullRequest: true, Labels: map[string]string{job.IssueLabel: address}}); err != nil {
			return "", err
		}
	}
	if rec, err := w.store.Run(ctx, id); err != nil || rec.PullRequest == nil {
		return fmt.Sprintf("Belay could not start. `belay show %s` says why.", id), err
	}
	return fmt.Sprintf("Belay has started the run `%s`.", id), nil
}

// startRun gives a task the user's profile, and what the repository's file may add to that.
func (w watcher) startRun(ctx context.Context, issue forge.Issue, task belay.Task) error {
	temp, remove, err := w.home.MakeTemp()
	if err != nil {
		return err
	}
	defer remove()
	content, err := w.repo.File(ctx, settingsFile)
	if err == nil {
		task.File = filepath.Join(temp, settingsFile)
		err = os.WriteFile(task.File, content, 0o600)
	}
	if err != nil && !errors.Is(err, forge.ErrNotFound) {
		return err
	}
	own, profileErr := w.Profile(w.profile)
	task.Profile.Name, task.Limits = cmp.Or(w.profile, "default"), own.Limits
	expanded, err := w.library(temp).Expand(task)
	if err := cmp.Or(profileErr, err); err != nil {
		return w.recordFailure(ctx, task, strings.NewReplacer(temp+"/", "", temp, task.Repo).Replace(err.Error()))
	}
	return w.startUnattended(ctx, expanded, &issue)
}

// ErrSignature matches the error for a webhook that is not signed with its forge's secret.
var ErrSignature = errors.New("the signature is not that of a forge in the config file")

// Webhook takes a forge's word that there is news, and has Belay ask about that repository at once.
// Nothing else in the body is read. Signature is the header X-Hub-Signature-256.
func (c *Client) Webhook(ctx context.Context, forgeName, signature string, body []byte) error {
	settings, err := config.Load(c.home.Config())
	f := settings.AllForges()[forgeName]
	key := secret.Value(f.WebhookSecretVariable)
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write(body)
	if err != nil || key == "" || !hmac.Equal([]byte(signature), fmt.Appendf(nil, "sha256=%x", mac.Sum(nil))) {
		return ErrSignature
	}
	var event struct {
		Repository struct {
			Name string `json:"full_name"`
		}
	}
	_ = json.Unmarshal(body, &event) // then it names none
	following, listErr := c.store.Following(ctx)
	t, err := c.connect(ctx)
	if err := cmp.Or(listErr, err); err != nil {
		return err
	}
	for name := range f.Watch {
		if strings.EqualFold(name, event.Repository.Name) {
			err = dispatch.Poll(ctx, t, step.Queue, job.IssuesWorkflow, forgeName+"/"+name)
		}
	}
	for _, rec := range following {
		if rec.PullRequest != nil && strings.EqualFold(rec.PullRequest.Repo, f.URL+"/"+event.Repository.Name) {
			err = errors.Join(err, c.wakeFollower(ctx, rec))
		}
	}
	return err
}
