package anthropic

import (
	"cmp"
	"encoding/json"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
)

// An assembler builds a reply from the events of a stream. The SDK's own takes
// time in the square of a block's length.
type assembler struct {
	emit    func(model.Delta)
	blocks  []*block
	byIndex map[int64]*block
	usage   sdk.Usage
	stop    sdk.StopReason
}

type block struct {
	start     sdk.ContentBlockStartEventContentBlockUnion
	body      strings.Builder // text, thinking or arguments
	signature strings.Builder
}

func (a *assembler) add(event sdk.MessageStreamEventUnion) {
	switch event.Type {
	case "message_start":
		a.usage, a.byIndex = event.Message.Usage, map[int64]*block{}
	case "content_block_start":
		if a.byIndex == nil {
			return
		}
		b := &block{start: event.ContentBlock}
		a.blocks, a.byIndex[event.Index] = append(a.blocks, b), b
		b.body.WriteString(b.start.Text + b.start.Thinking)
		b.signature.WriteString(b.start.Signature)
		a.emit(model.Delta{Text: b.start.Text, Reasoning: b.start.Thinking})
	case "content_block_delta":
		b, delta := a.byIndex[event.Index], event.Delta
		if piece := delta.Text + delta.Thinking + delta.PartialJSON; b != nil && piece+delta.Signature != "" {
			b.body.WriteString(piece)
			b.signature.WriteString(delta.Signature)
			a.emit(model.Delta{Text: delta.Text, Reasoning: delta.Thinking})
		}
	case "message_delta":
		// These counts replace the first ones, where they are given.
		u, last := &a.usage, event.Usage
		a.stop = event.Delta.StopReason
		u.OutputTokens = cmp.Or(last.OutputTokens, u.OutputTokens)
		u.InputTokens = cmp.Or(last.InputTokens, u.InputTokens)
		u.CacheReadInputTokens = cmp.Or(last.CacheReadInputTokens, u.CacheReadInputTokens)
		u.CacheCreationInputTokens = cmp.Or(last.CacheCreationInputTokens, u.CacheCreationInputTokens)
	}
}

func (a *assembler) spend() belay.Usage {
	u := a.usage
	return belay.Usage{
		InputTokens:      u.InputTokens + u.CacheReadInputTokens + u.CacheCreationInputTokens,
		OutputTokens:     u.OutputTokens,
		CacheReadTokens:  u.CacheReadInputTokens,
		CacheWriteTokens: u.CacheCreationInputTokens,
	}
}

func (a *assembler) reply() (model.Reply, error) {
	reply := model.Reply{Usage: a.spend()}
	switch a.stop { //nolint:exhaustive // the rest are model.Done
	case sdk.StopReasonMaxTokens, sdk.StopReasonModelContextWindowExceeded:
		reply.Stop = model.Cut
	case sdk.StopReasonRefusal:
		reply.Stop = model.Refused
	}
	for _, b := range a.blocks {
		var part model.Part
		switch b.start.Type {
		case "text":
			part.Text = b.body.String()
		case "tool_use":
			arguments := cmp.Or(b.body.String(), b.start.JSON.Input.Raw())
			part.Call = &model.Call{ID: b.start.ID, Name: b.start.Name, Arguments: arguments}
		case "redacted_thinking":
			part.Opaque = []byte(b.start.RawJSON())
		case "thinking":
			if b.signature.Len() == 0 {
				continue // the service would not take it back
			}
			var err error
			if part.Opaque, err = json.Marshal(sdk.NewThinkingBlock(b.signature.String(), b.body.String())); err != nil {
				return model.Reply{Usage: reply.Usage}, model.Unfinished(err)
			}
		default:
			continue // the work of a server-side tool, which Belay never offers
		}
		reply.Parts = append(reply.Parts, part)
	}
	return reply, nil
}
