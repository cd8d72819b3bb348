package transfer

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"

	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/wire"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/testkit"
)

func take(t *testing.T, s cas.Store, dir string) digest.Hash {
	t.Helper()
	name, err := snapshot.Open(s, dir, snapshot.Options{}).Snapshot(t.Context())
	testkit.Check(t, err)
	tree, err := digest.Parse(name)
	testkit.Check(t, err)
	return tree
}

// verify has a verifier receive what send sends, and returns how many bytes that was.
func verify(t *testing.T, into cas.Store, tree digest.Hash, bases []digest.Hash, send func(io.ReadWriter)) (int, error) {
	t.Helper()
	near, far := net.Pipe()
	defer near.Close()
	go func() {
		defer far.Close()
		send(far)
	}()
	var sent bytes.Buffer
	err := NewVerifier(into, 32<<20).Receive(t.Context(), struct {
		io.Reader
		io.Writer
	}{io.TeeReader(near, &sent), near}, tree, bases)
	return sent.Len(), err
}

func TestAppendSendsOnlyTheLastChunk(t *testing.T) {
	large := make([]byte, 20<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	far, near, dir := cas.Dir(t.TempDir()), cas.Dir(t.TempDir()), testkit.Tree{"a/large": string(large), "empty": ""}.Dir(t)
	var bases []digest.Hash
	for _, limit := range []int{21 << 20, 4 << 20} {
		testkit.Shell(t, dir, "echo more >>a/large")
		tree := take(t, far, dir)
		sent, err := verify(t, near, tree, bases, func(conn io.ReadWriter) { _ = Send(t.Context(), conn, far, tree, bases, 0) })
		testkit.Check(t, err)
		testkit.Equal(t, "it is within the limit", sent < limit, true)
		restored := t.TempDir()
		testkit.Check(t, snapshot.Open(near, restored, snapshot.Options{}).Restore(t.Context(), tree.String()))
		testkit.Equal(t, "the files", take(t, near, restored), tree)
		bases = []digest.Hash{tree}
	}
}

// listing encodes a directory of one kind of entry, as a sender that lies could.
func listing(kind snapshot.Kind, size int64, content []byte, names ...string) []byte {
	data, hash := []byte{1}, digest.Of(content)
	for _, name := range names {
		data = append(binary.AppendUvarint(data, uint64(len(name))), name...)
		data = append(data, byte(kind), 0, 0, 0)
		if kind == snapshot.File {
			data = binary.AppendVarint(data, size)
		}
		data = append(data, hash[:]...)
	}
	return data
}

func TestSenderIsNotTrusted(t *testing.T) {
	file, private := []byte("content"), []byte("another run's")
	nest := func(depth int, names ...string) [][]byte {
		objects := [][]byte{{1}}
		for range depth {
			objects = append(objects, listing(snapshot.Directory, 0, objects[len(objects)-1], names...))
		}
		return objects
	}
	page := listing(snapshot.File, 7, file, "a")
	pageHash := digest.Of(page)
	for want, objects := range map[string][][]byte{ // the last is the top
		"was not sent":              {listing(snapshot.File, int64(len(private)), private, "a")},
		"has another size":          {file, listing(snapshot.File, 1, file, "a")},
		"is not a directory":        {file, listing(snapshot.File, 7, file, "..")},
		"malformed":                 {file, page, append(append([]byte{2}, pageHash[:]...), pageHash[:]...)},
		"no file can be like":       {file, listing(snapshot.File, 7, file, strings.Repeat("n", 300))},
		"it has more than 32 MiB":   {{}, listing(snapshot.File, 1<<62, nil, "a", "b")},
		"1000000 files":             nest(40, "a", "b"),
		"nested more than 500 deep": nest(600, "a"),
	} {
		store := cas.Dir(t.TempDir())
		_, err := store.Put(t.Context(), private)
		testkit.Check(t, err)
		_, err = verify(t, store, digest.Of(objects[len(objects)-1]), nil, func(conn io.ReadWriter) { _ = wire.Send(conn, message{Objects: objects, Last: true}) })
		testkit.Fails(t, err, want)
	}
}

func TestSenderMustHaveWhatItOffers(t *testing.T) {
	store, private := cas.Dir(t.TempDir()), []byte("another run's")
	hash, err := store.Put(t.Context(), private)
	testkit.Check(t, err)
	top := listing(snapshot.File, int64(len(private)), private, "a")
	_, err = verify(t, store, digest.Of(top), nil, func(conn io.ReadWriter) {
		_, _ = offer(conn, []digest.Hash{hash})
		_ = wire.Send(conn, message{Objects: [][]byte{top}, Last: true, Proof: hash})
	})
	testkit.Fails(t, err, "offered objects that it does not have")

	_, err = verify(t, store, digest.Of(top), nil, func(conn io.ReadWriter) { _, _ = conn.Write([]byte{0xff, 0xff, 0xff, 0xff}) })
	testkit.Fails(t, err, "a message has more than 16 MiB")
}
