package web

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/server/auth"
)

// A requestCard is an open request as a person needs to see it. Nothing in it is cut short.
type requestCard struct {
	belay.InputRequested
	// Root is the run whose page has the card, and Asker the child that asks, if it is one.
	Root      string
	Asker     *belay.Run
	MayAnswer bool
	// Whole is the call, or only its name and path if it has Lines.
	Whole string
	Lines []line
}

func cardsOf(ctx context.Context, h runHead) (cards []requestCard, _ error) {
	for _, request := range h.Requests {
		card := requestCard{InputRequested: request, Root: h.ID, MayAnswer: h.MaySteer}
		if request.Run != h.ID {
			asker, err := auth.Client(ctx).Get(ctx, request.Run)
			if err != nil {
				return nil, err
			}
			card.Asker = &asker
		}
		card.describeCall(ctx)
		cards = append(cards, card)
	}
	return cards, nil
}

// fileCall has the arguments of write, edit and apply_patch.
type fileCall struct {
	Path, Content, Old, New, Input string
	ReplaceAll                     bool `json:"replace_all"`
}

func (c *requestCard) describeCall(ctx context.Context) {
	var call fileCall
	// One with other arguments, as an outside agent's has, is shown as it is.
	decoder := json.NewDecoder(bytes.NewReader(c.Call.Arguments))
	decoder.DisallowUnknownFields()
	var name string
	if decoder.Decode(&call) == nil {
		name = c.Call.Name
	}
	switch name {
	case "write":
		if before, err := auth.Client(ctx).Overwritten(ctx, c.InputRequested); err == nil {
			c.Whole, c.Lines = "write: "+call.Path, diffLines(call.Path, before, call.Content)
		}
	case "edit":
		c.Whole, c.Lines = "edit: "+call.Path, diffLines(call.Path, call.Old+"\n", call.New+"\n")
		if call.ReplaceAll {
			c.Whole += ", wherever this occurs"
		}
		for i := range c.Lines {
			c.Lines[i].Number = 0 // it counts from the start of the piece
		}
	case "apply_patch":
		c.Whole, c.Lines = name, patchLines(call.Input)
	}
	var indented bytes.Buffer
	switch {
	case c.Lines != nil:
	case c.Call.Name != "bash" && json.Indent(&indented, c.Call.Arguments, "", "  ") == nil:
		c.Whole = c.Call.Name + ": " + indented.String()
	default:
		c.Whole = model.Label(c.Call.Name, c.Call.Arguments)
	}
}

func patchLines(patch string) (lines []line) {
	for one := range strings.Lines(patch) {
		class := map[byte]string{'+': added, '-': removed, '*': hunk, '@': hunk}[one[0]]
		lines = append(lines, line{Class: class, Pieces: []piece{{Text: text.Exact(strings.TrimSuffix(one, "\n"))}}})
	}
	return lines
}
