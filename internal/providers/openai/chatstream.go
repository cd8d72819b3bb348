package openai

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
)

// A chatChunk is one event, with the fields that OpenAI's imitators add.
type chatChunk struct {
	Choices []struct {
		Delta struct {
			Content          string            `json:"content"`
			Refusal          string            `json:"refusal"`
			Reasoning        string            `json:"reasoning"`
			ReasoningContent string            `json:"reasoning_content"`
			ReasoningDetails []reasoningDetail `json:"reasoning_details"`
			ToolCalls        []callDelta       `json:"tool_calls"`
		} `json:"delta"`
		FinishReason string           `json:"finish_reason"`
		Error        *json.RawMessage `json:"error"`
	} `json:"choices"`
	Usage *chatUsage       `json:"usage"`
	Error *json.RawMessage `json:"error"`
}

type chatUsage struct {
	Prompt        int64 `json:"prompt_tokens"`
	Completion    int64 `json:"completion_tokens"`
	Total         int64 `json:"total_tokens"`
	PromptDetails struct {
		Cached     int64 `json:"cached_tokens"`
		CacheWrite int64 `json:"cache_write_tokens"`
	} `json:"prompt_tokens_details"`
}

func (u chatUsage) spend() belay.Usage {
	return belay.Usage{
		InputTokens: u.Prompt,
		// Some services count reasoning in the total alone.
		OutputTokens:     max(u.Completion, u.Total-u.Prompt),
		CacheReadTokens:  u.PromptDetails.Cached,
		CacheWriteTokens: u.PromptDetails.CacheWrite,
	}
}

type chatAssembler struct {
	emit      func(model.Delta)
	text      strings.Builder
	reasoning chatReasoning
	calls     chatCalls
	usage     belay.Usage
	stop      model.Stop
	ended     bool
}

func (a *chatAssembler) add(data []byte) (last bool, _ *model.Fault) {
	if string(data) == "[DONE]" {
		a.ended = true
		return true, nil
	}
	var chunk chatChunk
	if err := json.Unmarshal(data, &chunk); err != nil {
		return true, model.Unfinished(err)
	}
	if chunk.Usage != nil {
		a.usage = chunk.Usage.spend()
	}
	if chunk.Error != nil {
		return true, model.Classify(0, data)
	}
	if len(chunk.Choices) == 0 {
		return false, nil
	}

	choice := chunk.Choices[0]
	delta := choice.Delta
	shown := model.Delta{Text: delta.Content + delta.Refusal, Reasoning: cmp.Or(delta.ReasoningContent, delta.Reasoning)}
	a.text.WriteString(shown.Text)
	a.reasoning.add(delta.ReasoningContent, delta.ReasoningDetails)
	a.calls.add(delta.ToolCalls)
	if shown != (model.Delta{}) || len(delta.ToolCalls)+len(delta.ReasoningDetails) > 0 {
		a.emit(shown)
	}

	switch {
	case choice.Error != nil:
		return true, model.Classify(0, *choice.Error)
	case choice.FinishReason == "error":
		return true, &model.Fault{Words: "the service ended its answer with an error"}
	case choice.FinishReason == "length":
		a.stop = model.Cut
	case choice.FinishReason == "content_filter", delta.Refusal != "":
		a.stop = model.Refused
	}
	// Usage, or an error, may still follow.
	a.ended = a.ended || choice.FinishReason != ""
	return false, nil
}

func (a *chatAssembler) reply() (model.Reply, bool) {
	reply := model.Reply{Stop: a.stop, Usage: a.usage}
	if opaque := a.reasoning.opaque(); opaque != nil {
		reply.Parts = append(reply.Parts, model.Part{Opaque: opaque})
	}
	if a.text.Len() > 0 {
		reply.Parts = append(reply.Parts, model.Part{Text: a.text.String()})
	}
	reply.Parts = append(reply.Parts, a.calls.parts()...)
	return reply, a.ended
}
