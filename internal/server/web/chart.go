package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/starter"
)

// The size of a chart in its own units. It has a point for each unit at most.
const (
	chartWidth  = 280
	chartHeight = 64
)

// A chart shows one measure over the turns.
type chart struct {
	Title, Class string
	// Figure is the latest value, or the highest.
	Figure string
	// Points is the line, as SVG writes it.
	Points      string
	First, Last int
}

// charts returns those of the spend so far, and of the size of the context.
func charts(all []starter.Checkpoint) []chart {
	all = slices.DeleteFunc(all, func(c starter.Checkpoint) bool { return c.Name != "" })
	if len(all) < 2 {
		return nil
	}
	last := all[len(all)-1]
	spend, context := make([]float64, len(all)), make([]float64, len(all))
	for i, c := range all {
		spend[i], context[i] = float64(c.Tokens), float64(c.Context)
		if last.CostUSD != nil {
			spend[i] = *cmp.Or(c.CostUSD, new(0.0))
		}
		if c.Context == 0 && i > 0 { // it came of no model call
			context[i] = context[i-1]
		}
	}
	return []chart{
		{"Spend", "spend", cost(belay.Usage{InputTokens: last.Tokens, CostUSD: last.CostUSD}), points(spend), all[0].Turn, last.Turn},
		{"Context", "context", "peak " + tokens(int64(slices.Max(context))), points(context), all[0].Turn, last.Turn},
	}
}

// points draws the highest value of each stretch, so that no peak is lost.
func points(values []float64) string {
	var drawn []string
	top, n := cmp.Or(slices.Max(values), 1), min(len(values), chartWidth)
	for i := range n {
		highest := slices.Max(values[i*len(values)/n : (i+1)*len(values)/n])
		drawn = append(drawn, fmt.Sprintf("%.1f,%.1f", float64(i)*chartWidth/float64(n-1), chartHeight-highest/top*(chartHeight-2)))
	}
	return strings.Join(drawn, " ")
}
