package store

import (
	"context"
	"errors"
)

// A lockName is a number that other users of a database are unlikely to lock.
type lockName int32

const (
	objectsLock lockName = 0x62656c00 + iota
	migrationLock
	familyLocks
)

// A lease is a lock that has been taken. One on a server goes with its connection.
type lease interface {
	// check returns errLapsed if the lock has gone.
	check(context.Context) error
	release()
}

var errLapsed = errors.New("the connection that held the store was lost")

type leaseKey struct{}

// Hold keeps every object from being swept until release is called. Hold the store
// from before writing an object until a run refers to it, and write
// with the returned context, under which that fails if the hold was lost.
func (s *Store) Hold(ctx context.Context) (_ context.Context, release func(), _ error) {
	return s.lockObjects(ctx, false)
}

// Exclude waits until nobody holds the store, and keeps others from holding it
// until release is called. Meanwhile no run comes to refer to another object.
func (s *Store) Exclude(ctx context.Context) (_ context.Context, release func(), _ error) {
	return s.lockObjects(ctx, true)
}

func (s *Store) lockObjects(ctx context.Context, exclusive bool) (context.Context, func(), error) {
	var l lease
	err := patiently(ctx, func(context.Context) (err error) {
		l, err = s.db.lock(ctx, objectsLock, exclusive)
		return err
	})
	if err != nil {
		return ctx, nil, err
	}
	return context.WithValue(ctx, leaseKey{}, l), l.release, nil
}

// Holding returns ctx under the hold that held is the context of.
func Holding(ctx, held context.Context) context.Context {
	return context.WithValue(ctx, leaseKey{}, held.Value(leaseKey{}))
}

func checkLease(ctx context.Context) error {
	if l, ok := ctx.Value(leaseKey{}).(lease); ok {
		return l.check(ctx)
	}
	return nil
}
