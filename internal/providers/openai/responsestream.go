package openai

import (
	"encoding/json"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
)

type responseEvent struct {
	Type     string          `json:"type"`
	Delta    string          `json:"delta"`
	Item     json.RawMessage `json:"item"`
	Response struct {
		Output     []json.RawMessage `json:"output"`
		Error      json.RawMessage   `json:"error"`
		Incomplete struct {
			Reason string `json:"reason"`
		} `json:"incomplete_details"`
		Usage struct {
			Input        int64 `json:"input_tokens"`
			Output       int64 `json:"output_tokens"`
			InputDetails struct {
				Cached     int64 `json:"cached_tokens"`
				CacheWrite int64 `json:"cache_write_tokens"`
			} `json:"input_tokens_details"`
		} `json:"usage"`
	} `json:"response"`
	Error *json.RawMessage `json:"error"`
}

type responseItem struct {
	Type      string `json:"type"`
	ID        string `json:"id"`
	CallID    string `json:"call_id"`
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
	Encrypted string `json:"encrypted_content"`
	Content   []struct {
		Text    string `json:"text"`
		Refusal string `json:"refusal"`
	} `json:"content"`
}

// A responseAssembler builds a reply from finished items alone: the encrypted
// reasoning of an item that has only been added is not the final one.
type responseAssembler struct {
	emit  func(model.Delta)
	items []json.RawMessage
	usage belay.Usage
	stop  model.Stop
	ended bool
}

func (a *responseAssembler) add(data []byte) (last bool, _ *model.Fault) {
	if string(data) == "[DONE]" {
		return true, nil
	}
	var event responseEvent
	if err := json.Unmarshal(data, &event); err != nil {
		return true, model.Unfinished(err)
	}
	if u := event.Response.Usage; u.Input > 0 {
		a.usage = belay.Usage{InputTokens: u.Input, OutputTokens: u.Output, CacheReadTokens: u.InputDetails.Cached, CacheWriteTokens: u.InputDetails.CacheWrite}
	}
	if event.Type == "error" || event.Error != nil {
		return true, model.Classify(0, data)
	}
	switch strings.TrimPrefix(event.Type, "response.") {
	case "output_text.delta", "refusal.delta":
		a.emit(model.Delta{Text: event.Delta})
	case "reasoning_text.delta", "reasoning_summary_text.delta":
		a.emit(model.Delta{Reasoning: event.Delta})
	case "function_call_arguments.delta", "output_item.added":
		a.emit(model.Delta{})
	case "output_item.done":
		a.items = append(a.items, event.Item)
	case "failed":
		return true, model.Classify(0, event.Response.Error)
	case "incomplete":
		if a.stop = model.Cut; event.Response.Incomplete.Reason == "content_filter" {
			a.stop = model.Refused
		}
		fallthrough
	case "completed":
		// An item that was cut short may appear only here.
		if output := event.Response.Output; len(output) > len(a.items) {
			a.items = append(a.items, output[len(a.items):]...)
		}
		a.ended = true
	}
	return a.ended, nil
}

func (a *responseAssembler) reply() (model.Reply, bool) {
	reply := model.Reply{Stop: a.stop, Usage: a.usage}
	whole := 0 // the parts up to the last that is not reasoning
	for _, raw := range a.items {
		var item responseItem
		if json.Unmarshal(raw, &item) != nil {
			continue
		}
		part := model.Part{Opaque: raw}
		switch item.Type {
		case "function_call":
			part = model.Part{Call: &model.Call{ID: item.CallID, Name: item.Name, Arguments: item.Arguments}}
			if item.ID != "" {
				part.Opaque = []byte(item.ID)
			}
		case "message":
			for _, content := range item.Content {
				if part.Text += content.Text + content.Refusal; content.Refusal != "" {
					reply.Stop = model.Refused
				}
			}
		case "reasoning":
			// With nothing but an id, it would name something that the service did not keep.
			if item.Encrypted != "" || len(item.Content) > 0 {
				reply.Parts = append(reply.Parts, part)
			}
			continue
		default:
			continue
		}
		reply.Parts = append(reply.Parts, part)
		whole = len(reply.Parts)
	}
	reply.Parts = reply.Parts[:whole:whole]
	return reply, a.ended
}
