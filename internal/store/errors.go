package store

import (
	"errors"

	"github.com/belay/belay"
)

var (
	// ErrWrongState matches the error for what cannot be done to a run as it is now.
	ErrWrongState = errors.New("the run's state does not allow it")

	// ErrMoved means that a run is no longer as it was when it was read.
	ErrMoved = WrongState("the run was changed meanwhile; try again")
)

// WrongState is [belay.Invalid] for an error that matches [ErrWrongState] too.
func WrongState(format string, args ...any) error { return &stateError{belay.Invalid(format, args...)} }

type stateError struct{ error }

func (e *stateError) Unwrap() []error { return []error{e.error, ErrWrongState} }
