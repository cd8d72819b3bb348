package scripted

import (
	"crypto/rand"
	"fmt"
	"strings"
)

const thought = "Let me think."

// messagesWire is Anthropic's Messages format.
type messagesWire struct {
	events
	blocks   int
	speaking bool
}

func (m *messagesWire) begin(inputTokens int) {
	m.send(object{"type": "message_start", "message": object{"id": "msg_" + rand.Text(), "type": "message", "model": "test", "role": "assistant", "content": []object{}, "usage": object{"input_tokens": inputTokens, "output_tokens": 1}}})
}

func (m *messagesWire) open(block object) {
	m.closeBlock()
	m.send(object{"type": "content_block_start", "index": m.blocks, "content_block": block})
	m.blocks++
}

func (m *messagesWire) delta(delta object) {
	m.send(object{"type": "content_block_delta", "index": m.blocks - 1, "delta": delta})
}

func (m *messagesWire) closeBlock() {
	if m.blocks > 0 {
		m.send(object{"type": "content_block_stop", "index": m.blocks - 1})
	}
}

func (m *messagesWire) reason(signature string) {
	m.open(object{"type": "thinking", "thinking": ""})
	m.delta(object{"type": "thinking_delta", "thinking": thought})
	m.delta(object{"type": "signature_delta", "signature": signature})
}

func (m *messagesWire) text(piece string) {
	if !m.speaking {
		m.speaking = true
		m.open(object{"type": "text", "text": ""})
	}
	m.delta(object{"type": "text_delta", "text": piece})
}

func (m *messagesWire) call(_ int, call Call) {
	m.open(object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": object{}})
	for _, piece := range halves(call.Arguments) {
		m.delta(object{"type": "input_json_delta", "partial_json": piece})
	}
}

func (m *messagesWire) end(reply Reply) {
	m.closeBlock()
	m.send(object{
		"type": "message_delta", "usage": object{"output_tokens": outputTokens},
		"delta": object{"stop_reason": ending(reply, "max_tokens", "tool_use", "end_turn")},
	})
	m.send(object{"type": "message_stop"})
}

// chatWire is OpenAI's Chat Completions format.
type chatWire struct {
	events
	inputTokens int
}

func (c *chatWire) delta(delta object) {
	c.send(object{"choices": []object{{"index": 0, "delta": delta}}})
}

func (c *chatWire) begin(inputTokens int) {
	c.inputTokens = inputTokens
	c.delta(object{"role": "assistant"})
}

func (c *chatWire) reason(signature string) {
	c.delta(object{"reasoning": thought, "reasoning_details": []object{{"type": "reasoning.text", "text": thought}}})
	c.delta(object{"reasoning_details": []object{{"type": "reasoning.text", "signature": signature}}})
}

func (c *chatWire) text(piece string) { c.delta(object{"content": piece}) }

func (c *chatWire) call(index int, call Call) {
	c.delta(object{"tool_calls": []object{{"index": index, "id": call.ID, "type": "function", "function": object{"name": call.Name}}}})
	for _, piece := range halves(call.Arguments) {
		c.delta(object{"tool_calls": []object{{"index": index, "function": object{"arguments": piece}}}})
	}
}

func (c *chatWire) end(reply Reply) {
	c.send(object{"choices": []object{{"index": 0, "delta": object{}, "finish_reason": ending(reply, "length", "tool_calls", "stop")}}})
	c.send(object{"choices": []object{}, "usage": object{"prompt_tokens": c.inputTokens, "completion_tokens": outputTokens}})
	fmt.Fprint(c.w, "data: [DONE]\n\n")
}

// responsesWire is OpenAI's Responses format.
type responsesWire struct {
	events
	inputTokens int
	said        strings.Builder
}

func (r *responsesWire) item(item object) {
	r.send(object{"type": "response.output_item.done", "item": item})
}

func (r *responsesWire) begin(inputTokens int) {
	r.inputTokens = inputTokens
	r.send(object{"type": "response.created"})
}

func (r *responsesWire) reason(signature string) {
	r.send(object{"type": "response.output_item.added", "item": object{"type": "reasoning", "id": "rs_1", "encrypted_content": "unfinished"}})
	r.send(object{"type": "response.reasoning_summary_text.delta", "delta": thought})
	r.item(object{"type": "reasoning", "id": "rs_1", "summary": []object{}, "encrypted_content": signature})
}

func (r *responsesWire) text(piece string) {
	if r.said.Len() == 0 {
		r.send(object{"type": "response.output_item.added", "item": object{"type": "message", "id": "msg_1", "role": "assistant", "content": []object{}}})
	}
	r.said.WriteString(piece)
	r.send(object{"type": "response.output_text.delta", "delta": piece})
}

func (r *responsesWire) closeMessage() {
	if r.said.Len() > 0 {
		r.item(object{"type": "message", "id": "msg_1", "role": "assistant", "content": []object{{"type": "output_text", "text": r.said.String()}}})
		r.said.Reset()
	}
}

func (r *responsesWire) call(_ int, call Call) {
	r.closeMessage()
	item := object{"type": "function_call", "id": "fc_1", "call_id": call.ID, "name": call.Name, "arguments": call.Arguments}
	if namespace, name, ok := strings.Cut(call.Name, "."); ok {
		item["namespace"], item["name"] = namespace, name
	}
	r.item(item)
}

func (r *responsesWire) end(reply Reply) {
	r.closeMessage()
	r.send(object{
		"type":     ending(reply, "response.incomplete", "response.completed", "response.completed"),
		"response": object{"id": "resp_1", "usage": object{"input_tokens": r.inputTokens, "output_tokens": outputTokens, "total_tokens": r.inputTokens + outputTokens}},
	})
}
