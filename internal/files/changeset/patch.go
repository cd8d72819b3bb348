package changeset

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"context"
	"crypto/sha1" // git names blobs this way
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/git"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/store/objects"
)

// maxText is the size above which a file is not compared line by line.
const maxText = 16 << 20

// WritePatch writes changes in the form that git apply accepts. With binary
// false it only names the binary files, for a person to read.
func WritePatch(ctx context.Context, s *objects.Store, w io.Writer, changes []Change, binary bool) error {
	p := patch{store: s, out: bufio.NewWriter(w), binary: binary}
	for _, c := range changes {
		parts := []Change{c}
		if c.Old.Kind != 0 && c.New.Kind != 0 && c.Old.Kind != c.New.Kind {
			parts = []Change{{Path: c.Path, Old: c.Old}, {Path: c.Path, New: c.New}}
		}
		for _, part := range parts {
			if err := p.file(ctx, part); err != nil {
				return fmt.Errorf("diff %q: %w", c.Path, err)
			}
		}
	}
	return p.out.Flush()
}

type patch struct {
	store  *objects.Store
	out    *bufio.Writer // keeps the first write error for Flush
	binary bool
}

func (p patch) file(ctx context.Context, c Change) error {
	oldMode, newMode := GitMode(c.Old), GitMode(c.New)
	sameContent := c.Old.Hash == c.New.Hash && c.Old.Target == c.New.Target
	// Git records only whether a file is executable, and passes over a line between patches.
	if s := c.Summary(); s.NewMode != "" && (oldMode == newMode || (c.Old.Mode^c.New.Mode)&^0o111 != 0) {
		fmt.Fprintf(p.out, "# mode of %s changed from %s to %s\n", Quote(c.Path), s.OldMode, s.NewMode)
	}
	if sameContent && oldMode == newMode {
		return nil
	}
	from, to, mode := Quote("a/"+c.Path), Quote("b/"+c.Path), ""
	fmt.Fprintf(p.out, "diff --git %s %s\n", from, to)
	switch {
	case c.Old.Kind == 0:
		from = "/dev/null"
		fmt.Fprintf(p.out, "new file mode %s\n", newMode)
	case c.New.Kind == 0:
		to = "/dev/null"
		fmt.Fprintf(p.out, "deleted file mode %s\n", oldMode)
	case oldMode != newMode:
		fmt.Fprintf(p.out, "old mode %s\nnew mode %s\n", oldMode, newMode)
	default:
		mode = " " + newMode
	}
	if sameContent {
		return nil
	}

	before, after, isText, err := ReadTexts(ctx, p.store, c)
	if err != nil {
		return err
	}
	if err := p.index(ctx, c, mode, !isText); err != nil {
		return err
	}
	switch {
	case isText:
		_, _ = p.out.WriteString(udiff.Unified(label(from), label(to), before, after))
	case p.binary:
		return writeLiteral(ctx, p.store, p.out, c.New)
	default:
		fmt.Fprintf(p.out, "Binary files %s and %s differ\n", from, to)
	}
	return nil
}

// index writes the line that names both blobs. Git applies a binary patch only
// if it has their names in full.
func (p patch) index(ctx context.Context, c Change, mode string, full bool) error {
	var ids [2]string
	for i, e := range []snapshot.Entry{c.Old, c.New} {
		sum := make([]byte, sha1.Size)
		if e.Kind != 0 {
			blob := sha1.New()
			fmt.Fprintf(blob, "blob %d\x00", Length(e))
			if err := snapshot.Copy(ctx, p.store, blob, e); err != nil {
				return err
			}
			sum = blob.Sum(nil)
		}
		ids[i] = hex.EncodeToString(sum)
		if !full {
			ids[i] = ids[i][:10]
		}
	}
	fmt.Fprintf(p.out, "index %s..%s%s\n", ids[0], ids[1], mode)
	return nil
}

// ReadTexts returns the content on both sides of a change, if both are text.
func ReadTexts(ctx context.Context, s *objects.Store, c Change) (before, after string, isText bool, err error) {
	if max(c.Old.Size, c.New.Size) > maxText {
		return "", "", false, nil
	}
	var texts [2]string
	for i, e := range []snapshot.Entry{c.Old, c.New} {
		content, err := snapshot.Read(ctx, s, e)
		if err != nil || bytes.IndexByte(content, 0) >= 0 {
			return "", "", false, err
		}
		texts[i] = string(content)
	}
	return texts[0], texts[1], true, nil
}

// Length returns the size of a file's content, or of a link's target.
func Length(e snapshot.Entry) int64 { return e.Size + int64(len(e.Target)) }

// GitMode returns the mode that git gives a file or a link.
func GitMode(e snapshot.Entry) string {
	switch {
	case e.Kind == snapshot.Symlink:
		return git.Symlink
	case e.Mode&0o100 != 0:
		return git.Executable
	}
	return git.Regular
}

// Quote writes a path as git does: in C's notation if it has anything odd in it.
func Quote(path string) string {
	var b strings.Builder
	for _, c := range []byte(path) {
		switch {
		case c == '"' || c == '\\':
			b.WriteString(`\` + string(c))
		case c < ' ' || c >= utf8.RuneSelf-1:
			fmt.Fprintf(&b, `\%03o`, c)
		default:
			b.WriteByte(c)
		}
	}
	if b.Len() == len(path) {
		return path
	}
	return `"` + b.String() + `"`
}

// label ends a name that has spaces with a tab, so that patch finds its end.
func label(name string) string {
	if strings.Contains(name, " ") {
		return name + "\t"
	}
	return name
}

// writeLiteral writes a file's whole content as a git binary patch.
func writeLiteral(ctx context.Context, s *objects.Store, out *bufio.Writer, e snapshot.Entry) error {
	fmt.Fprintf(out, "GIT binary patch\nliteral %d\n", Length(e))
	lines := &base85Lines{out: out}
	deflated := zlib.NewWriter(lines)
	if err := snapshot.Copy(ctx, s, deflated, e); err != nil {
		return err
	}
	if err := deflated.Close(); err != nil {
		return err
	}
	if err := lines.flush(); err != nil {
		return err
	}
	return out.WriteByte('\n')
}

const (
	base85Digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	// Each line starts with a letter that says how many bytes it holds.
	lineLengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

// base85Lines encodes bytes in git's own flavour of base 85.
type base85Lines struct {
	out  *bufio.Writer
	line [len(lineLengths)]byte
	n    int
}

func (b *base85Lines) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		copied := copy(b.line[b.n:], rest)
		b.n, rest = b.n+copied, rest[copied:]
		if b.n == len(b.line) {
			if err := b.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

func (b *base85Lines) flush() error {
	if b.n == 0 {
		return nil
	}
	clear(b.line[b.n:])
	encoded := append(b.out.AvailableBuffer(), lineLengths[b.n-1])
	for i := 0; i < b.n; i += 4 {
		word := binary.BigEndian.Uint32(b.line[i:])
		for place := uint32(85 * 85 * 85 * 85); place > 0; place /= 85 {
			encoded = append(encoded, base85Digits[word/place%85])
		}
	}
	b.n = 0
	_, err := b.out.Write(append(encoded, '\n'))
	return err
}

// maxSized is how many files [Size] reads.
const maxSized = 1000

// Size says how much differs between two snapshots. Its arguments are those of [Between].
func Size(ctx context.Context, s *objects.Store, from, to, excludes string) (belay.DiffSize, error) {
	set, err := Between(ctx, s, from, to, excludes)
	if err != nil {
		return belay.DiffSize{}, err
	}
	files, err := Stat(ctx, s, set.Changes[:min(len(set.Changes), maxSized)])
	size := belay.DiffSize{Files: len(set.Changes)}
	for _, f := range files {
		size.Added, size.Removed = size.Added+f.Added, size.Removed+f.Removed
	}
	return size, err
}

// Stat counts the lines that each change adds and removes.
func Stat(ctx context.Context, s *objects.Store, changes []Change) ([]belay.FileChange, error) {
	stats := make([]belay.FileChange, len(changes))
	for i, c := range changes {
		before, after, isText, err := ReadTexts(ctx, s, c)
		if err != nil {
			return nil, fmt.Errorf("diff %q: %w", c.Path, err)
		}
		stat := c.Summary()
		stat.Binary = !isText
		for _, edit := range udiff.Lines(before, after) {
			stat.Added += countLines(edit.New)
			stat.Removed += countLines(before[edit.Start:edit.End])
		}
		stats[i] = stat
	}
	return stats, nil
}

// Summary names the change without reading any content.
func (c Change) Summary() belay.FileChange {
	summary := belay.FileChange{Path: c.Path, Kind: belay.Modified}
	switch {
	case c.Old.Kind == 0:
		summary.Kind = belay.Added
	case c.New.Kind == 0:
		summary.Kind = belay.Deleted
	case c.Old.Kind == snapshot.File && c.New.Kind == snapshot.File && c.Old.Mode != c.New.Mode:
		summary.OldMode, summary.NewMode = fmt.Sprintf("%04o", c.Old.Mode), fmt.Sprintf("%04o", c.New.Mode)
	}
	return summary
}

func countLines(s string) (n int) {
	for range strings.Lines(s) {
		n++
	}
	return n
}
