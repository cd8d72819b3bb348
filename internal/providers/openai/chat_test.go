package openai

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/testkit"
)

func assemble(events []string) (_ model.Reply, shown string, whole bool) {
	a := &chatAssembler{emit: func(d model.Delta) { shown += d.Text }}
	for _, event := range events {
		if last, fault := a.Add([]byte(event)); fault != nil {
			return model.Reply{}, "", false
		} else if last {
			break
		}
	}
	reply, whole := a.Reply()
	return reply, shown, whole
}

// FuzzChatEvents feeds the assembler anything, one event a line.
func FuzzChatEvents(f *testing.F) {
	f.Add(`{"choices":[{"delta":{"content":"a","reasoning_details":[{"type":"t","text":"b"}]}}],"error":null}` + "\n[DONE]")
	f.Add(`{"choices":[{"delta":{"tool_calls":[{"index":-1,"id":"x","function":{"name":"f","arguments":"{"},"extra_content":{}}]},"finish_reason":"length"}]}`)
	f.Add(`{"choices":[{"error":{"code":500}}],"usage":{"prompt_tokens":1}}`)
	f.Fuzz(func(t *testing.T, stream string) {
		reply, shown, whole := assemble(strings.Split(stream, "\n"))
		if whole && !strings.Contains(stream, "[DONE]") && !strings.Contains(strings.ToLower(stream), "reason") && !strings.Contains(stream, `\u`) {
			t.Fatal("a stream with no end was taken for whole")
		}
		message := model.Message{Role: model.Assistant, Model: "m", Parts: reply.Parts}
		testkit.Equal(t, "text", message.Text(), shown)
		// Whatever was assembled must make a request again.
		request := NewChat(model.Endpoint{}).request(model.Request{ID: "m", Messages: []model.Message{message}})
		testkit.Equal(t, "it is JSON", json.Valid(request.Bytes()), true)
	})
}

// FuzzChatCalls streams known calls in each of the ways that services do.
func FuzzChatCalls(f *testing.F) {
	for seed := range uint64(200) {
		f.Add(seed, `é"} {`)
	}
	f.Fuzz(func(t *testing.T, seed uint64, content string) {
		r := rand.New(rand.NewPCG(seed, 0))
		indexing, naming, repeating := r.IntN(4), r.IntN(3), r.IntN(3)
		var want []model.Call
		var events []string
		for i := range 1 + r.IntN(4) {
			arguments, err := json.Marshal(map[string]string{"command": content})
			testkit.Check(t, err)
			call := model.Call{ID: []string{fmt.Sprint("call_", i), "call_0", ""}[naming], Name: []string{"bash", "read"}[r.IntN(2)], Arguments: string(arguments)}
			want = append(want, call)

			index := []string{fmt.Sprintf(`"index":%d,`, i), fmt.Sprintf(`"index":%d,`, i+1), `"index":0,`, ""}[indexing]
			id, name := call.ID, call.Name
			for rest, first := []rune(call.Arguments), true; len(rest) > 0; first = false {
				n := 1 + r.IntN(len(rest))
				if first && r.IntN(2) == 0 {
					n = 0
				}
				piece, err := json.Marshal(string(rest[:n]))
				testkit.Check(t, err)
				events = append(events, fmt.Sprintf(`{"choices":[{"delta":{"tool_calls":[{%s"id":%q,"function":{"name":%q,"arguments":%s}}]}}]}`, index, id, name, piece))
				rest, id, name = rest[n:], []string{"", id, id}[repeating], []string{"", "", name}[repeating]
			}
		}
		reply, _, _ := assemble(events)
		testkit.Equal(t, strings.Join(events, "\n"), model.Message{Parts: reply.Parts}.Calls(), want)
	})
}
