package apply

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/belay/belay/internal/git"
	"github.com/belay/belay/internal/snapshot"
)

// maxMerged is the size above which a file is not merged line by line.
const maxMerged = 64 << 20

// A merger merges the versions of one path. It keeps its first error, after
// which its answers mean nothing.
type merger struct {
	ctx  context.Context //nolint:containedctx // a merger lives for one path
	temp string
	err  error
}

// merge returns ours with the changes from base to theirs, or says why that cannot be.
func (m *merger) merge(ours, base, theirs version) (result version, why string) {
	switch {
	case m.same(ours, base):
		result = theirs
	case m.same(theirs, base), m.same(ours, theirs):
		result = ours
	case ours.kind == 0:
		return result, "you deleted it, and the run changed it"
	case theirs.kind == 0:
		return result, "you changed it, and the run deleted it"
	case base.kind == 0:
		return result, "you and the run both created it"
	case ours.kind != snapshot.File || base.kind != snapshot.File || theirs.kind != snapshot.File || max(ours.size, base.size, theirs.size) > maxMerged:
		return result, "you and the run both changed it"
	default:
		if result, why = m.mergeLines(ours, base, theirs); why != "" {
			return result, why
		}
	}
	if result.kind == snapshot.File && ours.kind == snapshot.File && theirs.kind == snapshot.File {
		// Each permission that the run changed is the run's, and the rest are the user's.
		result.mode = ours.mode
		if changed := base.mode ^ theirs.mode; base.kind == snapshot.File {
			result.mode = ours.mode&^changed | theirs.mode&changed
		}
	}
	return result, ""
}

func (m *merger) mergeLines(ours, base, theirs version) (_ version, why string) {
	for name, v := range map[string]version{"ours": ours, "base": base, "theirs": theirs} {
		var content bytes.Buffer
		m.check(v.copy(&content))
		if bytes.IndexByte(content.Bytes(), 0) >= 0 {
			return version{}, "you and the run both changed it, and it is not text"
		}
		m.check(os.WriteFile(filepath.Join(m.temp, name), content.Bytes(), 0o600))
	}
	content, err := git.Dir{Path: m.temp}.Pipe(m.ctx, nil, "merge-file", "--stdout", "ours", "base", "theirs")
	// Up to 127, the exit status counts the conflicts.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 && exit.ExitCode() < 128 {
		return version{}, "you and the run changed the same lines"
	}
	m.check(err)
	result := literal(snapshot.File, content)
	result.merged = true
	return result, ""
}

// same reports whether two versions have the same kind and content.
func (m *merger) same(a, b version) bool {
	return a.kind == b.kind && a.size == b.size && bytes.Equal(m.sum(a), m.sum(b))
}

func (m *merger) sum(v version) []byte {
	sum := sha256.New()
	m.check(v.copy(sum))
	return sum.Sum(nil)
}

func (m *merger) check(err error) { m.err = cmp.Or(m.err, err) }
