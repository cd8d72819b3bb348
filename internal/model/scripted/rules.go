package scripted

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	_ "image/gif"  // for image.DecodeConfig
	_ "image/jpeg" // likewise
	_ "image/png"  // likewise
	"regexp"
	"slices"
	"strings"
)

// check returns the error with which a real service would refuse the request.
func (r Request) check(m Model) error {
	switch {
	case r.blocks == nil: // it is not JSON
		return nil
	case m.TextOnly && r.Images > 0:
		return errors.New("this model does not support image input")
	case m.Window > 0 && r.tokens() > m.Window && !m.Truncates:
		return fmt.Errorf("prompt is too long: %d tokens > %d maximum", r.tokens(), m.Window)
	case m.MaxOutput > 0 && r.MaxOutput > m.MaxOutput:
		return fmt.Errorf("max_tokens: %d > %d, which is the maximum allowed number of output tokens for %s", r.MaxOutput, m.MaxOutput, r.Model)
	}
	switch r.Format {
	case "messages":
		return cmp.Or(r.checkImages(), r.checkSchemas(), r.checkMessages())
	case "responses":
		return cmp.Or(r.checkImages(), r.checkSchemas(), r.checkResponses())
	case "completions":
		return cmp.Or(r.checkImages(), r.checkSchemas(), r.checkChat())
	}
	return nil
}

// checkImages holds every format to Anthropic's limits, which are the strictest.
func (r Request) checkImages() error {
	for _, b := range r.blocks {
		data := b.image()
		if data == "" {
			continue
		}
		size, _, err := image.DecodeConfig(base64.NewDecoder(base64.StdEncoding, strings.NewReader(data)))
		switch side := max(size.Width, size.Height); {
		case err != nil:
			return errors.New("Could not process image")
		case len(data) > 5<<20:
			return fmt.Errorf("%s.image.source.base64: image exceeds 5 MB maximum: %d bytes > 5242880 bytes", b.at, len(data))
		case side > 8000:
			return fmt.Errorf("%s.image.source.base64.data: At least one of the image dimensions exceed max allowed size: 8000 pixels", b.at)
		case side > 2000 && r.Images > 20:
			return fmt.Errorf("%s.image.source.base64.data: At least one of the image dimensions exceed max allowed size for many-image requests: 2000 pixels", b.at)
		case r.Images > 100:
			return fmt.Errorf("too many images and documents: %d + 0 > 100", r.Images)
		}
	}
	return nil
}

func (r Request) checkSchemas() error {
	if n := len(r.body.Tools); n > 128 && r.Format == "completions" {
		return fmt.Errorf("Invalid 'tools': array too long. Expected an array with maximum length 128, but got an array with length %d instead.", n)
	}
	for i, t := range r.body.Tools {
		var schema struct {
			Type                 json.RawMessage
			OneOf, AnyOf, AllOf  []json.RawMessage
			Properties           map[string]json.RawMessage
			Required             []string
			AdditionalProperties json.RawMessage
		}
		f := t.function()
		if json.Unmarshal(slices.Concat(f.InputSchema, f.Parameters), &schema) != nil {
			continue // it is one that the service runs itself
		}
		switch choice := schema.OneOf != nil || schema.AnyOf != nil || schema.AllOf != nil; {
		case f.Strict && (string(schema.AdditionalProperties) != "false" || len(schema.Required) != len(schema.Properties)):
			return fmt.Errorf("Invalid schema for function '%s': 'additionalProperties' must be false, and 'required' must include every key in properties.", f.Name)
		case !choice && string(schema.Type) == `"object"`:
		case r.Format != "messages":
			return fmt.Errorf("Invalid schema for function '%s': schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level.", f.Name)
		case choice:
			return fmt.Errorf("tools.%d.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level", i)
		default:
			return fmt.Errorf("tools.%d.custom.input_schema.type: Field required", i)
		}
	}
	return nil
}

var (
	validID       = regexp.MustCompile(`^[\w-]+$`)
	loneSurrogate = regexp.MustCompile(`(?i)[^\\]\\ud[89ab]..[^\\]`)
)

func (r Request) checkMessages() error {
	switch {
	case r.MaxOutput == 0:
		return errors.New("max_tokens: Field required")
	case !slices.Contains([]string{"", "low", "medium", "high", "xhigh", "max"}, r.Effort):
		return errors.New("output_config.effort: Input should be 'low', 'medium', 'high', 'xhigh' or 'max'")
	case r.body.Thinking.Type == "adaptive" && strings.Contains(r.Model, "-4-5"):
		return errors.New("adaptive thinking is not supported on this model")
	}
	for _, b := range r.blocks {
		switch {
		case b.Type == "text" && b.Text == "" && strings.Count(b.at, "content") == 1:
			return errors.New("messages: text content blocks must be non-empty")
		case b.Type == "tool_use" && !validID.MatchString(b.ID):
			return fmt.Errorf("%s.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'", b.at)
		case loneSurrogate.Match(b.Input):
			return errors.New("The request body is not valid JSON: no low surrogate in string")
		}
	}
	return cmp.Or(r.checkCacheMarks(), r.checkThinking())
}

func (r Request) checkCacheMarks() error {
	var lives []string
	for _, b := range r.blocks {
		if b.CacheControl != nil {
			lives = append(lives, cmp.Or(b.CacheControl.TTL, "5m"))
		}
	}
	switch {
	case len(lives) > 4:
		return fmt.Errorf("A maximum of 4 blocks with cache_control may be provided. Found %d.", len(lives))
	case !slices.IsSorted(lives):
		return errors.New("a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block")
	}
	return nil
}

// checkThinking lets the oldest blocks be left out, or the newest, and none in the middle.
func (r Request) checkThinking() error {
	earlier := ""
	for _, b := range r.blocks {
		if b.Type != "thinking" {
			continue
		}
		var words string
		_ = json.Unmarshal(b.Thinking, &words) // what is no string fails below
		signed, chained, _ := strings.Cut(b.Signature, ".")
		if signed != sign(b.through, words) || earlier != "" && chained != earlier {
			return fmt.Errorf("%s: Invalid `signature` in `thinking` block. The block is bound to a different conversation.", b.at)
		}
		earlier = signed
	}
	return nil
}

// signature returns that of thinking which answers the request.
func (r Request) signature(words string) string {
	earlier := ""
	for _, b := range r.blocks {
		if b.Type == "thinking" {
			earlier, _, _ = strings.Cut(b.Signature, ".")
		}
	}
	return sign(r.last().through, words) + "." + earlier
}

// sign needs no secret and no memory, so that a saved run can go on with another service.
func sign(prefix digest, words string) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(append(prefix[:], words...)))
}

var (
	// reasoningModel finds OpenAI's models that have dropped max_tokens, and responsesOnly those that take tools only there.
	reasoningModel = regexp.MustCompile(`^gpt-[5-9]`)
	responsesOnly  = regexp.MustCompile(`^gpt-(5\.[6-9]|[6-9])`)
)

func (r Request) checkChat() error {
	switch {
	case responsesOnly.MatchString(r.Model) && len(r.Tools) > 0:
		return fmt.Errorf("Function tools with reasoning_effort are not supported for %s in /v1/chat/completions. Please use /v1/responses instead.", r.Model)
	case reasoningModel.MatchString(r.Model) && r.body.MaxTokens > 0:
		return errors.New("Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
	}
	for i, m := range r.body.Messages {
		for j, call := range m.ToolCalls {
			if len(call.ID) > 40 {
				return fmt.Errorf("Invalid 'messages[%d].tool_calls[%d].id': string too long. Expected a string with maximum length 40.", i, j)
			}
		}
	}
	return nil
}

// checkResponses knows an item's reasoning by the ids, which the items of one reply share an end of.
func (r Request) checkResponses() error {
	reasoned := "" // the end of the id of the latest reasoning
	for i, it := range r.body.Input {
		_, reply, _ := strings.Cut(it.ID, "_")
		reply, _, _ = strings.Cut(reply, "-")
		switch {
		case it.Type == "reasoning" && it.Encrypted == "":
			return fmt.Errorf("Item with id '%s' not found. Items are not persisted when `store` is set to false.", it.ID)
		case it.Type == "reasoning" && (!strings.HasPrefix(it.Encrypted, encrypted) || it.ID != "" && it.Encrypted != encrypted+reply):
			return fmt.Errorf("The encrypted content for item %s could not be verified.", it.ID)
		case it.Type == "reasoning" && (i+1 == len(r.body.Input) || r.body.Input[i+1].Role == "user"):
			return fmt.Errorf("Item '%s' of type 'reasoning' was provided without its required following item.", it.ID)
		case it.Type == "reasoning":
			reasoned = strings.TrimPrefix(it.Encrypted, encrypted)
		case strings.HasPrefix(reply, replyMark) && reply != reasoned:
			return fmt.Errorf("Item '%s' of type '%s' was provided without its required 'reasoning' item: 'rs_%s'.", it.ID, it.Type, reply)
		}
	}
	return nil
}
