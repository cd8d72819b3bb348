package observe

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/supervisor"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/state"
	"github.com/belay/belay/internal/tools"
)

const (
	notifyTimeout = time.Minute
	publishWait   = 2 * time.Minute
	// With pauses that double from a second, these span two minutes.
	postTries = 8
)

// A notice is what a command or a webhook is told.
type notice struct {
	belay.Run
	// Text says it all in a line, under the key that chat services show.
	Text string `json:"text"`
	// URL is that of the run's page, if the server is known.
	URL string `json:"url,omitempty"`
}

// Notifier returns the observer that carries out [belay.Notify].
func Notifier(s *store.Store, dir home.Dir, log *zap.Logger) Observer {
	return Observer{
		From: func(rec run.Record) (int64, bool) { return rec.Seq, rec.Notifies },
		Observer: belay.Observer{Name: "belay.notify", Observe: func(ctx context.Context, event belay.Event) {
			if err := notify(ctx, s, dir, event); err != nil && ctx.Err() == nil {
				log.Warn("could not notify", zap.String("run", event.Run), zap.Error(err))
			}
		}},
	}
}

func notify(ctx context.Context, s *store.Store, dir home.Dir, event belay.Event) error {
	var outcome belay.RunFinished
	switch data := event.Data.(type) {
	case belay.RunWaiting:
		outcome = belay.RunFinished{Status: belay.Waiting, Reason: data.Reason}
	case belay.RunFinished:
		outcome = data
	default:
		return nil
	}
	rec, err := s.Run(ctx, event.Run)
	if err != nil {
		return err
	}
	spec, err := state.Load[run.Spec](ctx, s.Objects, rec.Spec)
	if err != nil {
		return err
	}
	n := notice{Run: awaitPullRequest(ctx, s, rec).Run}
	n.Status, n.Reason, n.Output, n.Outcome, n.Seq = outcome.Status, outcome.Reason, outcome.Output, outcome.Outcome, event.Seq
	if server, _ := dir.Server(); server.PageURL != "" {
		n.URL = server.PageURL + "/runs/" + rec.ID
	}
	n.Text = n.line()
	body, err := json.Marshal(n)
	if err != nil {
		return err
	}

	p := spec.Profile
	if p.Notify.Command != "" {
		err = runCommand(ctx, dir, p, n, body)
	}
	if p.Notify.URL != "" {
		err = errors.Join(err, post(ctx, secret.Expand(p.Notify.URL), body))
	}
	if err != nil {
		return errors.New(secret.MaskFor(p).Hide(err.Error()))
	}
	return nil
}

// line says it all, with nothing that a chat service would take for a mention or a link's markup.
func (n notice) line() string {
	parts := slices.Concat([]string{strings.TrimSuffix(fmt.Sprintf("Belay run %s is %s: %s", n.ID, n.Status, n.Reason), ": ")}, run.Facts(n.Run), []string{n.Usage.String(), n.URL})
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b").Replace(strings.TrimSuffix(strings.Join(parts, " · "), " · "))
}

// awaitPullRequest gives a run's work a while to be published, so that its notice can have the link.
func awaitPullRequest(ctx context.Context, s *store.Store, rec run.Record) run.Record {
	ctx, cancel := context.WithTimeout(ctx, publishWait)
	defer cancel()
	if published, err := s.Until(ctx, rec, func(rec run.Record) bool { return !rec.AwaitsPublishing() }); err == nil {
		return published
	}
	return rec
}

func runCommand(ctx context.Context, dir home.Dir, p belay.Profile, n notice, body []byte) error {
	temp, remove, err := dir.MakeTemp()
	if err != nil {
		return err
	}
	defer remove()
	host, err := supervisor.OpenHost(ctx, temp, slices.Concat(
		hostenv.Basic(), hostenv.Named([]string{"DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"}), // for a desktop's pop-up
		secret.Variables(p.Secrets),
		[]string{home.Variable + "=" + dir.String(), "BELAY_RUN=" + n.ID, "BELAY_STATUS=" + string(n.Status), "BELAY_REASON=" + n.Reason},
	))
	if err != nil {
		return err
	}
	defer host.Close()
	shell := tools.Shell{Command: p.Notify.Command, Timeout: notifyTimeout, Input: append(body, '\n')}
	result, err := shell.Run(ctx, tools.Scope{Mask: secret.MaskFor(p), Scope: belay.Scope{Workspace: host, Progress: func(string) {}}})
	if result.Failed {
		return fmt.Errorf("the command failed: %s", tools.End(result.Output))
	}
	return err
}

var webhooks = &http.Client{Timeout: notifyTimeout}

// post tries again after a network error, a server error or a rate limit.
func post(ctx context.Context, address string, body []byte) error {
	pauses := &backoff.ExponentialBackOff{InitialInterval: time.Second, Multiplier: 2, MaxInterval: time.Hour}
	try := func() (struct{}, error) { return struct{}{}, postOnce(ctx, address, body) }
	_, err := backoff.Retry(ctx, try, backoff.WithBackOff(pauses), backoff.WithMaxTries(postTries), backoff.WithMaxElapsedTime(0))
	if err != nil {
		return fmt.Errorf("post to the webhook: %w", err)
	}
	return nil
}

func postOnce(ctx context.Context, address string, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return withoutURL(err)
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := webhooks.Do(req)
	if err != nil {
		return withoutURL(err)
	}
	_ = resp.Body.Close() // only the status matters
	switch status := resp.StatusCode; {
	case status < http.StatusMultipleChoices:
		return nil
	case status < http.StatusInternalServerError && status != http.StatusTooManyRequests:
		return backoff.Permanent(fmt.Errorf("HTTP %d", status))
	}
	return fmt.Errorf("HTTP %d", resp.StatusCode)
}

// withoutURL drops the URL from an error, since a webhook's is often a secret.
func withoutURL(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err
	}
	return err
}
