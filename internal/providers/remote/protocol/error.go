package protocol

import (
	"errors"
	"io/fs"
	"slices"
	"syscall"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/files/snapshot"
)

// ErrCache means that the daemon's cache lacks an object that it should have.
var ErrCache = errors.New("the cache on the machine is damaged")

// causes holds the errors that callers tell apart. They cross by their place in it, since systems number theirs differently.
var causes = []error{ErrCache, snapshot.ErrTooLarge, belay.ErrInvalid, syscall.ENOENT, syscall.EACCES, syscall.EISDIR, syscall.ENOTDIR}

// An Error is one that has crossed the wire.
type Error struct {
	Message string
	// Cause is an index of causes, or -1.
	Cause int
	// Op and Path are set for an [fs.PathError].
	Op, Path string
}

// Encode returns nil for nil. Only an error of [belay.Access] may be about a path.
func Encode(err error, ofAccess bool) *Error {
	if err == nil {
		return nil
	}
	encoded := &Error{Cause: slices.IndexFunc(causes, func(cause error) bool { return errors.Is(err, cause) })}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && ofAccess {
		encoded.Op, encoded.Path, err = pathErr.Op, pathErr.Path, pathErr.Err
	} else if errors.Is(err, snapshot.ErrTooLarge) && errors.Unwrap(err) != nil {
		err = errors.Unwrap(err) // the worker says what it was doing
	}
	encoded.Message = err.Error()
	return encoded
}

// Decode is the inverse of [Encode].
func (e *Error) Decode() error {
	switch {
	case e == nil:
		return nil
	case e.Op != "":
		return &fs.PathError{Op: text.Line(e.Op, 20), Path: text.Line(e.Path, 4096), Err: e}
	}
	return e
}

func (e *Error) Error() string { return text.Line(e.Message, 2000) }

// Is makes the error match its cause.
func (e *Error) Is(target error) bool {
	return uint(e.Cause) < uint(len(causes)) && errors.Is(causes[e.Cause], target)
}
