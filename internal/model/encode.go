package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
)

// JSON is an encoded value in pieces, so that a request can be put together without copying its conversation.
type JSON [][]byte

// Encode returns the JSON of a value. It panics if that has none, so any raw JSON in it must have been parsed before.
func Encode[T any](value T) JSON {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return JSON{bytes.TrimSpace(b.Bytes())}
}

// List returns an array of items.
func List(items []JSON) JSON {
	list, comma := JSON{[]byte("[")}, []byte(",")
	for i, item := range items {
		if i > 0 {
			list = append(list, comma)
		}
		list = append(list, item...)
	}
	return append(list, []byte("]"))
}

// With returns an object, which must have a field already, with one more.
func (j JSON) With(name string, value JSON) JSON {
	last := j[len(j)-1]
	return slices.Concat(j[:len(j)-1], JSON{last[:len(last)-1], []byte(",")}, Encode(name), JSON{[]byte(":")}, value, JSON{[]byte("}")})
}

// Bytes returns the value in one piece.
func (j JSON) Bytes() []byte { return bytes.Join(j, nil) }

// Encodings keeps how the messages of a conversation's last request were written. The zero value has none.
type Encodings struct {
	// conditions is all that the items depend on, beside their messages.
	conditions string
	messages   []Message
	items      [][]JSON
}

// EncodeMessages returns the items that encode gives for each message. It calls that only
// for those that the last request to the model and platform did not have in the same place.
func (r Request) EncodeMessages(platform Platform, encode func(Message) []JSON) [][]JSON {
	next := Encodings{fmt.Sprintln(r.ID, platform, r.Workarounds), slices.Clone(r.Messages), make([][]JSON, len(r.Messages))}
	var last Encodings
	if r.Encodings != nil && r.Encodings.conditions == next.conditions {
		last = *r.Encodings
	}
	for i, m := range r.Messages {
		if i < len(last.messages) && reflect.DeepEqual(m, last.messages[i]) { // which is quick, since the two share their parts
			next.items[i] = last.items[i]
		} else {
			next.items[i] = encode(m)
		}
	}
	if r.Encodings != nil {
		*r.Encodings = next
	}
	return next.items
}
