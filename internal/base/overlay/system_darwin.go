package overlay

import (
	"errors"
	"path/filepath"
)

func checkRenames() error { return errors.New("only Linux has overlays") }

// HelpRenames fails, since there is no overlay.
func HelpRenames(string) error { return checkRenames() }

// AwaitRenames has nothing to wait for.
func AwaitRenames() {}

// RealPath returns a path with its links resolved.
func RealPath(path string) (string, error) { return filepath.EvalSymlinks(path) }
