package openai

import (
	"bytes"
	"encoding/json"
	"net/http/httptest"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/model/catalog"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
)

// hear assembles a stream of deltas. It returns what was shown, and the message as it is sent back.
func hear(t *testing.T, deltas ...string) (shown model.Delta, sentBack string) {
	t.Helper()
	a := &chatAssembler{emit: func(d model.Delta) { shown.Text, shown.Reasoning = shown.Text+d.Text, shown.Reasoning+d.Reasoning }}
	for _, delta := range deltas {
		_, err := a.Add([]byte(`{"choices": [{"delta": ` + delta + `}]}`))
		testkit.Check(t, err)
	}
	_, err := a.Add([]byte("[DONE]"))
	testkit.Check(t, err)
	reply, _ := a.Reply()
	message := model.Message{Role: model.Assistant, Model: "m", Parts: reply.Parts}
	testkit.Equal(t, "text", message.Text(), shown.Text)

	encoded := new(Chat).assistantMessage(model.Request{ID: "m"}, message).Bytes()
	var fields map[string]json.RawMessage
	testkit.Check(t, json.Unmarshal(encoded, &fields))
	delete(fields, "role")
	encoded, _ = json.Marshal(fields)
	return shown, string(encoded)
}

func TestReasoningIsReadAndSentBackInEachServersForm(t *testing.T) {
	for server, c := range map[string]struct {
		deltas   []string
		sentBack string
	}{
		"Mistral": {
			[]string{
				`{"content": ""}`,
				`{"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}], "closed": false}]}`,
				`{"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "m."}]}, {"type": "reference", "reference_ids": [1]}, {"type": "text", "text": "Hi"}]}`,
				`{"content": " 4"}`,
			},
			`{"content":[{"type":"thinking","thinking":[{"type":"text","text":"Hmm."}]},{"type":"text","text":"Hi 4"}]}`,
		},
		"Databricks": {
			[]string{
				`{"content": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm.", "signature": ""}]}]}`,
				`{"content": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "", "signature": "S"}]}]}`,
				`{"content": "Hi 4"}`,
			},
			`{"content":[{"type":"reasoning","summary":[{"type":"summary_text","text":"Hmm.","signature":"S"}]},{"type":"text","text":"Hi 4"}]}`,
		},
		"Ollama":     {[]string{`{"content": "", "reasoning": "Hmm."}`, `{"content": "Hi 4"}`}, `{"content":"Hi 4","reasoning":"Hmm."}`},
		"llama.cpp":  {[]string{`{"content": null, "reasoning_content": "Hmm."}`, `{"content": "Hi 4"}`}, `{"content":"Hi 4","reasoning_content":"Hmm."}`},
		"vLLM":       {[]string{`{"reasoning": "Hmm.", "reasoning_content": "Hmm.", "tool_calls": []}`, `{"content": "Hi 4"}`}, `{"content":"Hi 4","reasoning_content":"Hmm."}`},
		"Cloudflare": {[]string{`{"reasoning_text": "Hmm."}`, `{"content": "Hi "}`, `{"content": 4}`}, `{"content":"Hi 4"}`},
		"Gemini": {
			[]string{`{"content": "<thought>Hmm.", "extra_content": {"google": {"thought": true}}}`, `{"content": "</thought>Hi 4"}`},
			`{"content":"Hi 4"}`,
		},
		"one with no parser": {
			[]string{`{"content": "\n<th"}`, `{"content": "ink>Hmm.</thi"}`, `{"content": "nk>\n"}`, `{"content": "\nHi 4"}`},
			`{"content":"\u003cthink\u003eHmm.\u003c/think\u003e\n\nHi 4"}`,
		},
	} {
		shown, sentBack := hear(t, c.deltas...)
		testkit.Equal(t, "what "+server+" showed", shown, model.Delta{Text: "Hi 4", Reasoning: "Hmm."})
		testkit.Equal(t, "what "+server+" gets back", sentBack, c.sentBack)
	}
}

func TestTextThatOnlyLooksLikeATagStaysText(t *testing.T) {
	for _, text := range []string{"<th", "<table>", " Use <think> tags</think>", "\n"} {
		quoted, _ := json.Marshal(text)
		shown, _ := hear(t, `{"content": `+string(quoted)+`}`)
		testkit.Equal(t, "shown", shown, model.Delta{Text: text})
	}
}

func TestOddCallsAreRead(t *testing.T) {
	_, sentBack := hear(t,
		`{"tool_calls": [{"id": 7, "function": {"name": "a", "arguments": {"x":1}}}]}`,
		`{"tool_calls": [{"index": 1, "id": "b", "function": {"name": "b", "arguments": "{"}}]}`,
		`{"tool_calls": [{"index": 1, "id": "null", "function": {"name": "", "arguments": "}"}}]}`,
		`{"tool_calls": [{"index": 1, "id": null, "function": {"name": null, "arguments": null}}]}`)
	testkit.Equal(t, "calls", sentBack, `{"tool_calls":[{"type":"function","id":"7","function":{"name":"a","arguments":"{\"x\":1}"}},`+
		`{"type":"function","id":"b","function":{"name":"b","arguments":"{}"}}]}`)
}

func TestUsageIsFoundWhereverItLies(t *testing.T) {
	const usage = `{"prompt_tokens": "9", "completion_tokens": 2.0}`
	for _, event := range []string{`{"usage": ` + usage + `}`, `{"x_groq": {"usage": ` + usage + `}}`, `{"choices": [{"usage": ` + usage + `}], "usage": null}`} {
		a := new(chatAssembler)
		_, err := a.Add([]byte(event))
		testkit.Check(t, err)
		testkit.Equal(t, event, a.meter.Usage().Usage, belay.Usage{InputTokens: 9, OutputTokens: 2})
	}
}

func TestAnswerThatCannotBeUsedSaysWhy(t *testing.T) {
	for choice, want := range map[string]string{
		`{"delta": {"content": [{"type": "audio"}]}, "finish_reason": "stop"}`:         `its field content has only parts of the unknown type "audio"`,
		`{"delta": {"content": {"words": "hi"}}}`:                                      "its field choices.delta.content is an unexpected object",
		`{"finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}`: `its finish reason is "MALFORMED_FUNCTION_CALL"`,
	} {
		service := httptest.NewServer(scripted.Status(200, `data: {"choices": [`+choice+"]}\n\n").Raw)
		_, err := NewChat(model.Endpoint{BaseURL: service.URL}).Stream(t.Context(), model.Request{}, func(model.Delta) {})
		service.Close()
		testkit.Fails(t, err, want)
	}
}

func TestEffortAndCacheTakeEachPlatformsForm(t *testing.T) {
	req := model.Request{Name: "anthropic/claude", Effort: "high", LongCache: true}
	for platform, want := range map[model.Platform][]string{
		"":               {`"reasoning_effort":"high"`},
		model.OpenRouter: {`"reasoning":{"effort":"high"}`, `"cache_control":{"type":"ephemeral","ttl":"1h"}`},
		model.Gemini:     {`"thinking_config":{"include_thoughts":true,"thinking_level":"high"}`},
	} {
		encoded := NewChat(model.Endpoint{Platform: platform}).request(req).Bytes()
		testkit.Contains(t, string(encoded), want...)
		testkit.Equal(t, "times that it has the effort", bytes.Count(encoded, []byte(`"high"`)), 1)
	}
}

func TestListsOfModelsAreRead(t *testing.T) {
	for entry, want := range map[string]catalog.Facts{
		`{"max_model_len": 32768}`:                                   {Window: 32768},
		`{"meta": {"n_ctx": 8192, "n_ctx_train": 131072}}`:           {Window: 8192},
		`{"context_window": 131072, "max_completion_tokens": 32768}`: {Window: 131072, MaxOutput: 32768},
		`{"context_length": 9, "pricing": {"prompt": "-1"}}`:         {Window: 9},
		`{"architecture": {"input_modalities": ["text"]}, "reasoning": {"supported_efforts": ["high", "low"]}, "pricing": {"prompt": "0.0000003", "completion": "0.000002",
			"overrides": [{"min_prompt_tokens": 200000, "prompt": "0.0000006"}]}}`: {
			TextOnly: true, Efforts: []string{"low", "high"},
			Price: &catalog.Price{Rates: catalog.Rates{Input: 0.3, Output: 2}, Tiers: []catalog.Tier{{Above: 200_000, Rates: catalog.Rates{Input: 0.6, Output: 2}}}},
		},
	} {
		var m listedModel
		testkit.Check(t, json.Unmarshal([]byte(entry), &m))
		testkit.Equal(t, entry, m.facts(), want)
	}
}
