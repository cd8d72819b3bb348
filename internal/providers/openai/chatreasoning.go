package openai

import (
	"cmp"
	"encoding/json"
	"strings"
)

// A reasoningDetail is OpenRouter's form of reasoning. Text and summaries come
// in pieces, with the signature last.
type reasoningDetail struct {
	Type      string `json:"type"`
	Index     int    `json:"index"`
	ID        string `json:"id,omitempty"`
	Format    string `json:"format,omitempty"`
	Text      string `json:"text,omitempty"`
	Summary   string `json:"summary,omitempty"`
	Data      string `json:"data,omitempty"`
	Signature string `json:"signature,omitempty"`
}

// chatReasoning collects the reasoning that a service wants back.
type chatReasoning struct {
	content strings.Builder // DeepSeek's form
	details []*growingDetail
}

type growingDetail struct {
	reasoningDetail
	text, summary strings.Builder
}

func (r *chatReasoning) add(content string, pieces []reasoningDetail) {
	r.content.WriteString(content)
	for _, piece := range pieces {
		var last *growingDetail
		if n := len(r.details); n > 0 {
			last = r.details[n-1]
		}
		if last == nil || last.Type != piece.Type || last.Index != piece.Index || last.Data != "" || last.Signature != "" {
			last = &growingDetail{reasoningDetail: piece}
			r.details = append(r.details, last)
		}
		last.text.WriteString(piece.Text)
		last.summary.WriteString(piece.Summary)
		last.Signature, last.Data, last.ID = piece.Signature, piece.Data, cmp.Or(last.ID, piece.ID)
	}
}

// opaque returns the fields to add to the message when it is sent back, or nil.
func (r *chatReasoning) opaque() []byte {
	if r.content.Len() == 0 && len(r.details) == 0 {
		return nil
	}
	fields := struct {
		Content string            `json:"reasoning_content,omitempty"`
		Details []reasoningDetail `json:"reasoning_details,omitempty"`
	}{Content: r.content.String()}
	for _, d := range r.details {
		d.Text, d.Summary = d.text.String(), d.summary.String()
		fields.Details = append(fields.Details, d.reasoningDetail)
	}
	opaque, _ := json.Marshal(fields) // strings and numbers cannot fail
	return opaque
}
