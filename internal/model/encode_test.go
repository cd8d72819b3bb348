package model_test

import (
	"slices"
	"testing"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/testkit"
)

func TestOnlyNewMessagesAreEncoded(t *testing.T) {
	req := model.Request{ID: "a", Encodings: &model.Encodings{}}
	send := func(platform model.Platform, texts, wantEncoded string) {
		t.Helper()
		req.Messages = nil
		for _, text := range texts {
			req.Messages = append(req.Messages, model.Say(string(text)))
		}
		var encoded []byte
		items := req.EncodeMessages(platform, func(m model.Message) []model.JSON {
			encoded = append(encoded, m.Text()...)
			return []model.JSON{{[]byte(m.Text())}}
		})
		testkit.Equal(t, "what is encoded", string(encoded), wantEncoded)
		testkit.Equal(t, "what is sent", string(slices.Concat(slices.Concat(items...)...).Bytes()), texts)
	}
	send("", "12", "12")
	send("", "1234", "34")
	send("", "1x3", "x")
	send(model.Gemini, "1x3", "1x3")
	req.ID = "b"
	send(model.Gemini, "1x3", "1x3")
	req.Workarounds = []model.Workaround{model.ShortCallIDs}
	send(model.Gemini, "1x3", "1x3")
	send(model.Gemini, "1x3", "")
}

func TestAddingAFieldLeavesTheObjectAlone(t *testing.T) {
	object := model.Encode(model.Call{ID: "<"})
	more := object.With(`"`, model.List([]model.JSON{model.Encode(1), model.List(nil)}))
	testkit.Equal(t, "with the field", string(more.Bytes()), `{"id":"<","name":"","arguments":"","\"":[1,[]]}`)
	testkit.Equal(t, "the object", string(object.Bytes()), `{"id":"<","name":"","arguments":""}`)
}
