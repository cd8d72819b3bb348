package mcp

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"sync"
)

// maxRecording bounds the memory that a server's notifications can take.
const maxRecording = 32 << 20

// A recording holds what a server has sent during a call. The SDK reads every
// number as a float64, and so only these bytes have all the digits of a long id.
type recording struct {
	mu   sync.Mutex
	data []byte
}

func (r *recording) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.data) > maxRecording {
		r.data = nil
	}
	r.data = append(r.data, p...)
	return len(p), nil
}

// take returns what has been recorded, and forgets it.
func (r *recording) take() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	data := r.data
	r.data = nil
	return data
}

func tee(from io.ReadCloser, to io.Writer) io.ReadCloser {
	return struct {
		io.Reader
		io.Closer
	}{io.TeeReader(from, to), from}
}

// asSent returns a result's structured content as JSON, with its numbers as they are in received.
func asSent(structured any, received []byte) string {
	_, rest, _ := bytes.Cut(received, []byte(`"structuredContent"`))
	var sent json.RawMessage
	_ = json.NewDecoder(bytes.NewReader(bytes.TrimLeft(rest, ": \t\r\n"))).Decode(&sent) // then it is not the same
	var compact bytes.Buffer
	if sameJSON(sent, structured) && json.Compact(&compact, sent) == nil {
		return compact.String()
	}
	encoded, _ := json.Marshal(structured) // it came as JSON
	return string(encoded)
}

func sameJSON(encoded []byte, value any) bool {
	var decoded any
	return json.Unmarshal(encoded, &decoded) == nil && reflect.DeepEqual(decoded, value)
}
