package gateway

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
)

// A meter reads the usage out of an answer in any format, and sees whether it ends well.
type meter struct {
	usage belay.Usage
	ended bool
	// fresh is Anthropic's input, which leaves out what was cached.
	fresh int64
	// pieces counts the events of a stream, of which each has about a token.
	pieces int64
}

// counts has the fields in which each service reports usage.
type counts struct {
	InputTokens      int64  `json:"input_tokens"`
	OutputTokens     int64  `json:"output_tokens"`
	PromptTokens     int64  `json:"prompt_tokens"`
	CompletionTokens int64  `json:"completion_tokens"`
	CacheRead        int64  `json:"cache_read_input_tokens"`
	CacheWrite       int64  `json:"cache_creation_input_tokens"`
	InputDetails     cached `json:"input_tokens_details"`
	PromptDetails    cached `json:"prompt_tokens_details"`

	PromptTokenCount, CandidatesTokenCount, ThoughtsTokenCount, CachedContentTokenCount int64
}

type cached struct {
	Tokens int64 `json:"cached_tokens"`
}

// A piece is an event of a stream, or a whole answer.
type piece struct {
	Type                 string
	Error                json.RawMessage
	Usage, UsageMetadata *counts
	Message, Response    struct {
		Usage *counts
		Error json.RawMessage
	}
	Choices []struct {
		FinishReason string `json:"finish_reason"`
	}
	Candidates []struct{ FinishReason string }
}

// read passes an answer on, line by line if it is a stream. It stops
// short of an error inside one, unless the agent can mend that.
func (m *meter) read(answer io.Reader, streams bool, pass func([]byte)) error {
	if !streams {
		whole, err := io.ReadAll(io.LimitReader(answer, maxRequest))
		if err = cmp.Or(err, m.take(whole)); err == nil || Mendable(err) {
			m.ended = true
			pass(whole)
		}
		return err
	}
	lines := bufio.NewScanner(answer)
	for lines.Buffer(nil, maxRequest); lines.Scan(); {
		if data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); ok {
			m.pieces++
			if err := m.take(bytes.TrimSpace(data)); err != nil {
				if Mendable(err) {
					pass(append(bytes.Clone(lines.Bytes()), "\n\n"...))
				}
				return err
			}
		}
		pass(append(bytes.Clone(lines.Bytes()), '\n'))
	}
	return lines.Err()
}

func (m *meter) take(data []byte) error {
	var p piece
	_ = json.Unmarshal(data, &p) // a field of another type spoils only itself
	if c := cmp.Or(p.Usage, p.UsageMetadata, p.Message.Usage, p.Response.Usage); c != nil {
		u := &m.usage
		m.fresh = cmp.Or(c.InputTokens, c.PromptTokens, c.PromptTokenCount, m.fresh)
		u.CacheWriteTokens = cmp.Or(c.CacheWrite, u.CacheWriteTokens)
		u.CacheReadTokens = cmp.Or(c.CacheRead, c.InputDetails.Tokens, c.PromptDetails.Tokens, c.CachedContentTokenCount, u.CacheReadTokens)
		u.OutputTokens = cmp.Or(c.OutputTokens, c.CompletionTokens, c.CandidatesTokenCount+c.ThoughtsTokenCount, u.OutputTokens)
		if u.InputTokens = m.fresh; strings.HasPrefix(p.Type, "message") {
			u.InputTokens += u.CacheReadTokens + u.CacheWriteTokens
		}
	}
	switch {
	case len(p.Error) > len("null") || p.Type == "error":
		return model.Classify(0, data)
	case p.Type == "response.failed":
		return model.Classify(0, p.Response.Error)
	case p.Type == "message_stop", p.Type == "response.completed", p.Type == "response.incomplete", string(data) == "[DONE]",
		len(p.Choices) > 0 && p.Choices[0].FinishReason != "", len(p.Candidates) > 0 && p.Candidates[0].FinishReason != "":
		m.ended = true
	}
	return nil
}
