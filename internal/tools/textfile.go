package tools

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// maxFile is the size of the largest file that the file tools will open.
const maxFile = 32 << 20

var errTilde = errors.New("~ is not expanded here; give the absolute path, or write ./~ for a file of that name")

// readFile returns the content of a file that the model names.
func readFile(ctx context.Context, scope Scope, path string) ([]byte, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return nil, &fs.PathError{Op: "open", Path: path, Err: errTilde}
	}
	return scope.Workspace.ReadFile(ctx, path, maxFile)
}

// byteOrderMarks holds the encodings that a file can declare.
var byteOrderMarks = map[string]encoding.Encoding{
	"\xef\xbb\xbf": encoding.Nop,
	"\xff\xfe":     unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	"\xfe\xff":     unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
}

// A textFile is a file as the model sees it, with all that is needed to save it as it was.
type textFile struct {
	// text has no byte-order mark, and has LF line ends.
	text string
	// saved is the text with the file's own line ends.
	saved    string
	mark     string
	encoding encoding.Encoding
	// binary says that the file is not text, or not in the encoding that it declares.
	binary bool
}

func decodeFile(data []byte) textFile {
	f := textFile{encoding: encoding.Nop}
	for mark, declared := range byteOrderMarks {
		if bytes.HasPrefix(data, []byte(mark)) {
			f.mark, f.encoding = mark, declared
		}
	}
	data = data[len(f.mark):]
	// These replace what they cannot convert, and never fail.
	decoded, _ := f.encoding.NewDecoder().Bytes(data)
	again, _ := f.encoding.NewEncoder().Bytes(decoded)
	f.saved, f.binary = string(decoded), bytes.IndexByte(decoded, 0) >= 0 || !bytes.Equal(again, data)
	f.text = toLF(f.saved)
	return f
}

func toLF(s string) string { return strings.ReplaceAll(s, "\r\n", "\n") }

// notUTF8 says where the text is in an encoding that is not known, or returns "".
func (f textFile) notUTF8() string {
	if utf8.ValidString(f.text) {
		return ""
	}
	number := 0
	for line := range strings.Lines(f.text) {
		number++
		if !utf8.ValidString(line) {
			break
		}
	}
	return fmt.Sprintf("is not UTF-8, first on line %d", number)
}

// encode returns the content that the file has with another text in it.
func (f textFile) encode(text string) []byte {
	if f.mark != "" {
		text = strings.TrimPrefix(text, "\ufeff")
	}
	encoded, _ := f.encoding.NewEncoder().String(f.restoreLineEnds(text)) // as in decodeFile
	return []byte(f.mark + encoded)
}

// restoreLineEnds ends each line that the file has already as it ends there, and each new
// line as most of the file's do.
func (f textFile) restoreLineEnds(text string) string {
	crlf := strings.Count(f.saved, "\r\n")
	if crlf == 0 {
		return text
	}
	old, lines := slices.Collect(strings.Lines(f.saved)), slices.Collect(strings.Lines(text))
	// The lines before and after a change go by their place, since equal lines may end differently.
	changed := lines
	for len(old) > 0 && len(changed) > 0 && changed[0] == toLF(old[0]) {
		changed[0] = old[0]
		old, changed = old[1:], changed[1:]
	}
	for len(old) > 0 && len(changed) > 0 && changed[len(changed)-1] == toLF(old[len(old)-1]) {
		changed[len(changed)-1] = old[len(old)-1]
		old, changed = old[:len(old)-1], changed[:len(changed)-1]
	}
	unused := map[string][]string{}
	for _, line := range old {
		unused[toLF(line)] = append(unused[toLF(line)], line)
	}
	mostlyCRLF := 2*crlf > strings.Count(f.saved, "\n")
	for i, line := range changed {
		if same := unused[line]; len(same) > 0 {
			changed[i], unused[line] = same[0], same[1:]
		} else if mostlyCRLF {
			changed[i] = strings.Replace(toLF(line), "\n", "\r\n", 1)
		}
	}
	return strings.Join(lines, "")
}
