package web

import (
	"errors"
	"net/http"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text"
	"github.com/belay/belay/starter"
)

// maxPatch bounds what is shown of one turn's changes.
const maxPatch = 128 << 10

var errEnough = errors.New("the patch is longer than is shown")

type patch struct {
	Point starter.Point
	Files []*patchFile
	Cut   bool
}

type patchFile struct {
	belay.FileChange
	Lines []patchLine
}

// A patchLine's Class is add, del, hunk or "".
type patchLine struct{ Class, Text string }

// Short reports whether the file's changes show without being opened.
func (f *patchFile) Short() bool { return len(f.Lines) <= 40 }

func (s *site) diff(r *http.Request) (patch, error) {
	p := patch{Point: starter.Point{Run: r.PathValue("id"), Turn: r.PathValue("turn")}}
	turn, err := s.client.Turn(r.Context(), p.Point)
	if err != nil {
		return p, err
	}
	changes, err := turn.Changes.Files(r.Context())
	if err != nil {
		return p, err
	}
	var written bounded
	err = turn.Changes.WriteText(r.Context(), &written)
	if p.Cut = errors.Is(err, errEnough); err != nil && !p.Cut {
		return p, err
	}
	p.Files = split(string(written), changes)
	return p, nil
}

// split gives each file its lines of a patch, which has them in the same order.
func split(patch string, changes []belay.FileChange) (files []*patchFile) {
	var header string
	var inHunk bool
	for line := range strings.Lines(patch) {
		line = strings.TrimSuffix(line, "\n")
		if strings.HasPrefix(line, "diff --git ") {
			// A file that becomes a link has two parts, with one header.
			if line != header && len(files) < len(changes) {
				files = append(files, &patchFile{FileChange: changes[len(files)]})
			}
			header, inHunk = line, false
			continue
		}
		inHunk = inHunk || strings.HasPrefix(line, "@@")
		if f := files[len(files)-1]; inHunk && line != "" {
			f.Lines = append(f.Lines, patchLine{map[byte]string{'+': "add", '-': "del", '@': "hunk"}[line[0]], text.Printable(line)})
		} else if strings.HasPrefix(line, "new mode") || strings.HasPrefix(line, "Binary") {
			f.Lines = append(f.Lines, patchLine{"hunk", text.Printable(line)})
		}
	}
	return files
}

// bounded keeps the start of a patch.
type bounded []byte

func (b *bounded) Write(p []byte) (int, error) {
	n := min(len(p), maxPatch-len(*b))
	if *b = append(*b, p[:n]...); n < len(p) {
		return n, errEnough
	}
	return n, nil
}
