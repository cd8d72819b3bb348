package belay

import (
	"errors"
	"fmt"
)

var (
	// ErrInvalid matches every error that the caller's input caused. The
	// operation changed nothing, and repeating it unchanged will not help.
	ErrInvalid = errors.New("invalid input")

	// ErrNotFound matches the error for an id that names no run.
	ErrNotFound = errors.New("no such run")
)

// Invalid is [fmt.Errorf] for an error that matches [ErrInvalid].
func Invalid(format string, args ...any) error {
	return invalidError{fmt.Errorf(format, args...)}
}

type invalidError struct{ error }

func (e invalidError) Unwrap() []error { return []error{e.error, ErrInvalid} }
