package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"reflect"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxRecording bounds the memory that a server's notifications can take.
const maxRecording = 32 << 20

// A recording holds what a server has sent in answer to one call. The SDK reads every
// number as a float64, and so only these bytes have all the digits of a long id.
type recording struct {
	mu   sync.Mutex
	data []byte
}

type recordingKey struct{}

// withRecording returns the context for a call, in which the transports find its recording.
func withRecording(ctx context.Context) (context.Context, *recording) {
	r := &recording{}
	return context.WithValue(ctx, recordingKey{}, r), r
}

// recordingIn returns the recording of a call's context, or nil.
func recordingIn(ctx context.Context) *recording {
	r, _ := ctx.Value(recordingKey{}).(*recording)
	return r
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

// value returns what follows the first key with a name, or nothing.
func (r *recording) value(name string) (sent json.RawMessage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, rest, _ := bytes.Cut(r.data, []byte(`"`+name+`"`))
	_ = json.NewDecoder(bytes.NewReader(bytes.TrimLeft(rest, ": \t\r\n"))).Decode(&sent)
	return sent
}

// refusal returns the error that the server answered with, or nil.
func (r *recording) refusal() error {
	var refusal jsonrpc.Error
	if json.Unmarshal(r.value("error"), &refusal) == nil && refusal.Code != 0 {
		return &refusal
	}
	return nil
}

// textOnly returns a result that the SDK has refused for a block of an unknown type, with each such block as its JSON.
func (r *recording) textOnly() *sdk.CallToolResult {
	result := &sdk.CallToolResult{IsError: string(r.value("isError")) == "true"}
	var blocks []json.RawMessage
	_ = json.Unmarshal(r.value("content"), &blocks) // the SDK has read as much
	for _, encoded := range blocks {
		var block struct{ Text string }
		_ = json.Unmarshal(encoded, &block)
		result.Content = append(result.Content, &sdk.TextContent{Text: cmp.Or(block.Text, string(encoded))})
	}
	return result
}

// asSent returns a result's structured content as JSON, with its numbers as they were received.
func (r *recording) asSent(structured any) string {
	sent := r.value("structuredContent")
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
