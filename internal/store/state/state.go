// Package state saves and loads the objects that describe a run: its spec, its state and its transcript.
package state

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/objects"
)

// A version is written into every object. It is raised only for a field that an older worker must
// not ignore, as it would the hosts that a spec's secrets are bound to.
const (
	version     = 1
	specVersion = 2
)

func versionOf[T record]() int {
	if reflect.TypeFor[T]() == reflect.TypeFor[run.Spec]() {
		return specVersion
	}
	return version
}

// record is the constraint of what this package stores.
type record interface{ run.State | run.Spec | link }

type envelope[T record] struct {
	Version int `json:"v"`
	Value   T   `json:"value"`
}

// Save adds a state or a spec to a batch.
func Save[T record](ctx context.Context, b *objects.Batch, value T) (digest.Hash, error) {
	data, err := json.Marshal(envelope[T]{versionOf[T](), value})
	if err != nil {
		return digest.Hash{}, err
	}
	return b.Put(ctx, data)
}

// Load reads a state or a spec.
func Load[T record](ctx context.Context, s *objects.Store, hash digest.Hash) (T, error) {
	var e envelope[T]
	data, err := s.Get(ctx, hash)
	if err != nil {
		return e.Value, err
	}
	if err := json.Unmarshal(data, &e); err != nil {
		return e.Value, fmt.Errorf("decode object %.12s: %w", hash, err)
	}
	if e.Version > versionOf[T]() {
		return e.Value, fmt.Errorf("object %.12s has format %d, and this belay reads up to %d; upgrade belay", hash, e.Version, versionOf[T]())
	}
	return e.Value, nil
}

// Named reads the state whose hash is written out in name.
func Named(ctx context.Context, s *objects.Store, name string) (run.State, error) {
	hash, err := digest.Parse(name)
	if err != nil {
		return run.State{}, err
	}
	return Load[run.State](ctx, s, hash)
}

// SaveSpec adds a spec to a batch, for a run to adopt.
func SaveSpec(ctx context.Context, b *objects.Batch, spec run.Spec) (run.Settings, error) {
	hash, err := Save(ctx, b, spec)
	return run.Settings{Spec: hash, Profile: spec.Profile}, err
}
