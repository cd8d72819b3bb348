package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/config/permit"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/store/state"
)

// Settings is a run's spec, with what follows from it on this worker.
type Settings struct {
	Spec         run.Spec
	Capabilities belay.Capabilities
	// Policies holds the rules of the runs above a child, and then its own.
	Policies []permit.Policy
	Mask     secret.Mask
	// Lacks says which secret of the run's this worker does not have, or is "".
	Lacks string
	// Outage is a failure of the run's own model, for which an outside agent uses the fallback until OutageEnd.
	Outage    *run.Failure
	OutageEnd time.Time

	epoch    int
	specHash digest.Hash
	// secrets is a digest of the secrets and the secret files. The user may change one at any time, and its new value must be masked.
	secrets digest.Hash
}

// LoadSettings brings the session's settings up to date with a record.
func (s *Session) LoadSettings(ctx context.Context, o Opener, rec run.Record) (err error) {
	if secrets, _ := readSecrets(o.Home, s.Spec); s.HasSettings(rec) && s.secrets == secrets {
		return nil
	}
	loaded := Settings{epoch: rec.Epoch, specHash: rec.Spec}
	if loaded.Spec, err = state.Load[run.Spec](ctx, o.Objects, rec.Spec); err != nil {
		return err
	}
	spec, masked := loaded.Spec, loaded.Spec.Profile
	for _, bound := range spec.AllBounds() {
		policy, err := permit.New(bound.Permissions)
		if err != nil {
			return err
		}
		loaded.Policies = append(loaded.Policies, policy)
	}
	if env, err := o.Environments.Find(spec.Profile.Environment); err == nil {
		loaded.Capabilities = env.Capabilities()
	} else if !errors.Is(err, belay.ErrInvalid) && rec.Head.Next.Kind != step.Finish && rec.CancelReason == "" { // opening it says if it is gone
		return err
	}
	loaded.secrets, loaded.Lacks = readSecrets(o.Home, spec)
	masked.Secrets = append(spec.AllSecrets(), spec.Former.Secrets...)
	loaded.Mask = secret.MaskFor(masked, spec.AllSecretFiles()...)

	// What an earlier epoch left running may belong to turns that were undone.
	// Another model or effort, or a higher limit, is no reason to end anything.
	was, p := s.Spec, spec.Profile
	was.Profile.Model, was.Profile.Fallback, was.Profile.Effort, was.Profile.Limits = p.Model, p.Fallback, p.Effort, p.Limits
	if s.epoch != loaded.epoch || s.secrets != loaded.secrets || !reflect.DeepEqual(was, spec) {
		s.Close()
	}
	s.StopAgent() // it was started with the settings before
	s.Settings = loaded
	return nil
}

// readSecrets returns a digest of a run's secrets and secret files, and says which of them is lacking.
func readSecrets(dir home.Dir, spec run.Spec) (_ digest.Hash, lacks string) {
	names := secret.Names(spec.Profile)
	if i := slices.IndexFunc(names, func(name string) bool { return secret.Value(name) == "" }); i >= 0 {
		lacks = fmt.Sprintf("the secret %s is not set on the worker; export it, and %s", names[i], dir.HowToRestart())
	}
	all := fmt.Appendf(nil, "%q", secret.Variables(names))
	for _, name := range spec.Profile.SecretFiles {
		content, err := secret.ReadFile(filepath.Join(spec.Path, name))
		if err != nil {
			lacks = cmp.Or(lacks, "the worker cannot read a secret file: "+err.Error())
		}
		all = fmt.Appendf(all, "%q %t", content, err == nil)
	}
	return digest.Of(all), lacks
}

// HasSettings reports whether the session's settings are those of a record.
func (s *Session) HasSettings(rec run.Record) bool {
	return s.specHash == rec.Spec && s.epoch == rec.Epoch
}
