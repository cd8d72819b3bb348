package openai

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/belay/belay/internal/model"
)

// sentReasoning is a reply's reasoning, in the form in which it came and goes
// back. Its JSON is the opaque part of a message, and so a stored format.
type sentReasoning struct {
	Content string            `json:"reasoning_content,omitempty"` // DeepSeek, llama.cpp and LiteLLM
	Plain   string            `json:"reasoning,omitempty"`         // Ollama and vLLM
	Details []reasoningDetail `json:"reasoning_details,omitempty"` // OpenRouter
	// Chunk leads the content, as Mistral and Databricks have it.
	Chunk *contentChunk `json:"chunk,omitempty"`
	// Inline leads the text, in <think> tags.
	Inline string `json:"inline,omitempty"`
}

// message returns the model's message with this reasoning and text. The flags say that it
// must have content, or reasoning_content, even if that is empty.
func (r sentReasoning) message(text string, needsContent, needsReasoning bool) model.JSON {
	m := from("assistant")
	if r.Content != "" || needsReasoning {
		m = m.With("reasoning_content", model.Encode(r.Content))
	}
	if r.Details != nil {
		m = m.With("reasoning_details", model.Encode(r.Details))
	}
	if r.Plain != "" {
		m = m.With("reasoning", model.Encode(r.Plain))
	}
	switch {
	case r.Inline != "":
		return m.With("content", model.Encode(thinkOpen+r.Inline+thinkClose+"\n\n"+text))
	case r.Chunk != nil && text != "":
		return m.With("content", model.Encode([]contentChunk{*r.Chunk, {Type: "text", Text: text}}))
	case r.Chunk != nil:
		return m.With("content", model.Encode([]contentChunk{*r.Chunk}))
	case text != "" || needsContent:
		return m.With("content", model.Encode(text))
	}
	return m
}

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
	content, plain, inline strings.Builder
	details                []*detailBuilder
	// chunk is the last of reasoning in the content, and chunked the text of all.
	chunk   contentChunk
	chunked strings.Builder
}

type detailBuilder struct {
	reasoningDetail
	text, summary strings.Builder
}

func (r *chatReasoning) addDetails(pieces []reasoningDetail) {
	for _, piece := range pieces {
		var last *detailBuilder
		if n := len(r.details); n > 0 {
			last = r.details[n-1]
		}
		if last == nil || last.Type != piece.Type || last.Index != piece.Index || last.Data != "" || last.Signature != "" {
			last = &detailBuilder{reasoningDetail: piece}
			r.details = append(r.details, last)
		}
		last.text.WriteString(piece.Text)
		last.summary.WriteString(piece.Summary)
		last.Signature, last.Data, last.ID = piece.Signature, piece.Data, cmp.Or(last.ID, piece.ID)
	}
}

// addChunk takes a chunk of reasoning from the content, and returns its text.
func (r *chatReasoning) addChunk(chunk contentChunk) (text string) {
	signature := cmp.Or(chunk.Signature, r.chunk.Signature)
	for _, piece := range append(chunk.Thinking, chunk.Summary...) {
		text, signature = text+piece.Text, cmp.Or(piece.Signature, signature)
	}
	r.chunk = contentChunk{Type: chunk.Type, Signature: signature}
	r.chunked.WriteString(text + chunk.Text)
	return text + chunk.Text
}

// opaque returns the opaque part of the message, or nil.
func (r *chatReasoning) opaque() []byte {
	sent := sentReasoning{Content: r.content.String(), Inline: r.inline.String()}
	if len(r.details) == 0 && sent.Content == "" {
		sent.Plain = r.plain.String()
	}
	for _, d := range r.details {
		d.Text, d.Summary = d.text.String(), d.summary.String()
		sent.Details = append(sent.Details, d.reasoningDetail)
	}
	switch text, signature := r.chunked.String(), r.chunk.Signature; r.chunk.Type {
	case "thinking":
		sent.Chunk = &contentChunk{Type: "thinking", Thinking: content{{Type: "text", Text: text}}, Signature: signature}
	case "reasoning":
		sent.Chunk = &contentChunk{Type: "reasoning", Summary: content{{Type: "summary_text", Text: text, Signature: signature}}}
	}
	opaque, _ := json.Marshal(sent) // strings and numbers cannot fail
	if string(opaque) == "{}" {
		return nil
	}
	return opaque
}

// content is a message's content, which may come as a string or as a list of chunks.
type content []contentChunk

// A contentChunk is some text, or some reasoning.
type contentChunk struct {
	Type      string  `json:"type"`
	Text      string  `json:"text,omitempty"`
	Refusal   string  `json:"refusal,omitempty"`
	Thinking  content `json:"thinking,omitempty"` // Mistral
	Summary   content `json:"summary,omitempty"`  // Databricks
	Signature string  `json:"signature,omitempty"`
}

func (c *content) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case 'n':
		return nil
	case '[', '{':
		return json.Unmarshal(data, (*[]contentChunk)(c))
	}
	// Some servers send a token that looks like a number as one.
	var text anyValue
	err := text.UnmarshalJSON(data)
	*c = content{{Type: "text", Text: string(text)}}
	return err
}

const thinkOpen, thinkClose = "<think>", "</think>"

// A thinkSplitter separates text from reasoning that leads it in <think> tags, as a server
// with no reasoning parser sends it. A tag may be cut anywhere.
type thinkSplitter struct {
	held string
	at   position
}

// A position is where in the content the next piece lies.
type position int

const (
	atStart position = iota
	inThink
	afterThink // where white space is dropped
	inText
)

// split takes the next piece of content. With last, it holds nothing back.
func (s *thinkSplitter) split(piece string, last bool) (text, reasoning string) {
	piece, s.held = s.held+piece, ""
	if s.at == atStart {
		switch start := strings.TrimLeft(piece, " \r\n"); {
		case strings.HasPrefix(start, thinkOpen):
			piece, s.at = start[len(thinkOpen):], inThink
		case strings.HasPrefix(thinkOpen, start) && !last:
			s.held = piece
			return "", ""
		default:
			s.at = inText
		}
	}
	if s.at == inThink {
		var closed bool
		reasoning, piece, closed = strings.Cut(piece, thinkClose)
		if closed {
			s.at = afterThink
		} else if i := strings.LastIndexByte(reasoning, '<'); i >= 0 && !last && strings.HasPrefix(thinkClose, reasoning[i:]) {
			reasoning, s.held = reasoning[:i], reasoning[i:]
		}
	}
	if s.at == afterThink {
		piece = strings.TrimLeft(piece, " \r\n")
		if piece != "" {
			s.at = inText
		}
	}
	return piece, reasoning
}
