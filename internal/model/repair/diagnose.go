package repair

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/model"
)

// Services have no codes for what they refuse, so their error messages are matched.
var (
	// unrepairablePattern finds refusals of the model, the route or the model's own output, which no repair can help.
	unrepairablePattern = regexp.MustCompile(`(?i)model.{0,80}(not found|does not exist|is not a valid)|(unknown|invalid|no such|no) model|model identifier is invalid|` +
		`not_found_error|deploymentnotfound|does not support tools|support tool use|tool.choice requires|function tools with|error parsing tool call|\(HTTP 3\d\d\)`)

	reasoningPattern = regexp.MustCompile("(?i)signature|thinking.{0,40}block|block must contain thinking|encrypted.content.{0,80}(verif|decrypt)|" +
		`'reasoning' item|type 'reasoning'|id 'rs_|reasoning(_content|_details)?\W{1,12}(is unsupported|extra inputs|unknown|not permitted)|` +
		`extra_forbidden.{0,80}"reasoning`)
	noImagePattern = regexp.MustCompile(`(?i)(support|accept)\w* (\w+ )?(image|vision|multimodal)|(image|vision|multimodal)\w*( \w+){0,2} (is|are) (not|only) (supported|enabled)|` +
		`not a multimodal|required for image input|unknown variant .image_url|content must be a string|text.only`)
	imageCountPattern = regexp.MustCompile(`(?i)(?:at most|up to|maximum(?: of)?|more than|only) (\d+) images?\b|` +
		`number of images \((\d+)\)|images.{0,40}maximum(?: allowed)?(?: of| is|:) (\d+)|too many images.{0,60}> (\d+)|too much media.{0,60}> (\d+)`)
	imagePattern = regexp.MustCompile(`(?i)image|media|vision|pixel`)

	toolIndexPattern = regexp.MustCompile(`(?i)(?:function_declarations\[|tools[.\[]|^tool )(\d+)`)
	toolNamePattern  = regexp.MustCompile("(?i)(?:function|tool) ['\"`]([\\w-]+)['\"`]")
	toolCountPattern = regexp.MustCompile(`(?i)tools.{0,80}(?:maximum length|maximum number of items is|at most) (\d+)|(?:at most|maximum of) (\d+) (?:tools|function)`)

	effortPattern = regexp.MustCompile(`(?i)effort|thinking.level|does not support thinking`)
	outputPattern = regexp.MustCompile(`(?i)max_?(output_?|completion_?|new_?)?tokens|requested \d+ output tokens`)
	// outputLimitPattern finds the limit that an error names.
	outputLimitPattern = regexp.MustCompile("(?i)(?:tokens: \\d+ > |\\[1, ?|(?:less than or equal to|at most|model limit of|<=) `?)(\\d+)")
)

// workaroundPatterns is in the order in which the workarounds are tried.
var workaroundPatterns = []struct {
	workaround model.Workaround
	pattern    *regexp.Regexp
}{
	{model.AllReasoning, regexp.MustCompile(`(?i)(reasoning_content|thinking).{0,80}(passed back|is missing)`)},
	{model.NoEagerInput, regexp.MustCompile(`eager_input_streaming`)},
	{model.NoStrict, regexp.MustCompile(`(?i)\bstrict\b|structured.outputs`)},
	{model.NoSummary, regexp.MustCompile(`(?i)reasoning.summar|adaptive|thinking\.display|include_thoughts|thinking_config|does not support thinking|parameter: '(reasoning|thinking)'|^thinking:`)},
	{model.NoEncryption, regexp.MustCompile(`(?i)encrypted content is not supported|\binclude'`)},
	{model.NoCacheOptions, regexp.MustCompile(`(?i)cache_control|prompt.cach`)},
	{model.NoStreamOptions, regexp.MustCompile(`stream_options|include_usage`)},
	{model.MaxCompletionTokens, regexp.MustCompile(`(?i)use 'max_completion_tokens'`)},
	{model.ShortCallIDs, regexp.MustCompile(`(?i)call.id.{0,100}(length|long)|tool_calls\[\d+\]\.id`)},
	{model.AlternateRoles, regexp.MustCompile(`(?i)must alternate|unexpected role`)},
}

// diagnose returns the repairs that a service's error message asks for, likeliest first.
// Refused is the request that it got.
func (s *Search) diagnose(fault *model.Fault, refused model.Request) (named []List) {
	message := fault.Words
	if refused.MaxOutput > 0 && outputPattern.MatchString(message) && !strings.Contains(message, "not supported") {
		named = append(named, limitOutput(fault, refused.MaxOutput))
	}
	if fault.Class == model.TooLong {
		return append(named, halveImages(fault, refused))
	}
	for _, w := range workaroundPatterns {
		if slices.Contains(s.workarounds, w.workaround) && !refused.Has(w.workaround) && w.pattern.MatchString(message) {
			named = append(named, List{{Kind: UseWorkaround, Of: string(w.workaround)}})
		}
	}
	if refused.Effort != "" && effortPattern.MatchString(message) {
		named = append(named, List{{Kind: ChangeEffort, Of: refused.Effort, To: commonerEffort(refused.Effort)}})
	}
	if reasoningPattern.MatchString(message) {
		named = append(named, s.dropReasoning())
	}
	return slices.Concat(named, s.diagnoseImages(message), s.diagnoseTools(message, refused.Tools))
}

// limitOutput lowers the limit to the one that the error message names, or else halves it. If
// the fault is one of length, the rest of the request must give way in the end.
func limitOutput(fault *model.Fault, asked int64) List {
	least := int64(1024)
	if fault.Class == model.TooLong {
		least = 16_000
	}
	limit, named := numberIn(outputLimitPattern, fault.Words)
	if !named || limit >= asked || limit < least {
		limit = max(asked/2, least)
	}
	return List{{Kind: LimitOutput, Limit: limit}}
}

// halveImages keeps the newer half of the images, if they are what makes a request
// too many bytes. Compaction cannot shrink those that came with the task.
func halveImages(fault *model.Fault, refused model.Request) List {
	images, excess := imagesOf(refused.Messages), 0
	for _, image := range images {
		excess += len(image.Data)
	}
	for _, m := range refused.Messages {
		excess -= len(m.Text())
	}
	if fault.Status != http.StatusRequestEntityTooLarge || len(images) < 2 || excess < 0 {
		return nil
	}
	return List{{Kind: LimitImages, Limit: int64(len(images) / 2)}}
}

// commonerEffort returns a neighbouring level that more models have, or "".
func commonerEffort(level string) string {
	return map[string]string{"none": "minimal", "minimal": "low", "max": "xhigh", "xhigh": "high"}[level]
}

// dropReasoning covers the turns so far. If the turn before needed that too, it covers all.
func (s *Search) dropReasoning() List {
	var last, before int64
	for _, m := range s.request.Messages {
		if m.Role == model.Assistant {
			last, before = int64(m.Turn), last
		}
	}
	if slices.Contains(s.known, Repair{Kind: DropReasoning, Limit: before}) {
		last = everyTurn
	}
	return List{{Kind: DropReasoning, Limit: last}}
}

func (s *Search) diagnoseImages(message string) []List {
	if limit, named := numberIn(imageCountPattern, message); named {
		return []List{{{Kind: LimitImages, Limit: limit}}}
	}
	if noImagePattern.MatchString(message) && !strings.Contains(strings.ToLower(message), "unsupported image") {
		return []List{{{Kind: LimitImages}}}
	}
	if !imagePattern.MatchString(message) {
		return nil
	}
	return []List{dropImages(slices.DeleteFunc(imagesOf(s.request.Messages), model.Image.Fits))}
}

// diagnoseTools is given the tools as the service saw them.
func (s *Search) diagnoseTools(message string, sent []model.Tool) []List {
	original := func(name string) []model.Tool {
		return slices.DeleteFunc(slices.Clone(s.request.Tools), func(t model.Tool) bool { return t.Name != name })
	}
	if limit, named := numberIn(toolCountPattern, message); named {
		var excess []model.Tool
		for _, tool := range sent[min(int(limit), len(sent)):] {
			excess = append(excess, original(tool.Name)...)
		}
		return []List{dropTools(excess)}
	}
	var culprit []model.Tool
	if found := toolNamePattern.FindStringSubmatch(message); found != nil {
		culprit = original(found[1])
	}
	// Gemini has one tool, with a declaration for each function.
	if i, named := numberIn(toolIndexPattern, strings.ReplaceAll(message, "tools[0].function_", "function_")); named && len(culprit) == 0 && int(i) < len(sent) {
		culprit = original(sent[i].Name)
	}
	return []List{simplifyTools(culprit), dropTools(culprit)}
}

// numberIn returns the number that a pattern finds, in whichever of its groups.
func numberIn(pattern *regexp.Regexp, message string) (_ int64, found bool) {
	groups := pattern.FindStringSubmatch(message)
	if groups == nil {
		return 0, false
	}
	n, err := strconv.ParseInt(strings.Join(groups[1:], ""), 10, 32)
	return n, err == nil
}
