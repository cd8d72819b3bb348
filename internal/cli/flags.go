package cli

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config/profile"
	"github.com/belay/belay/internal/model/catalog"
	"github.com/belay/belay/starter"
)

func limitFlags(flags *pflag.FlagSet, limits *belay.Limits) {
	flags.IntVar(&limits.Turns, "max-turns", 0, "stop once the run has taken `N` turns")
	flags.Int64Var(&limits.Tokens, "max-tokens", 0, "stop once the run has used `N` tokens, in and out")
	flags.Float64Var(&limits.CostUSD, "max-cost", 0, "stop once the run has cost `USD` dollars")
	flags.DurationVar(&limits.Time, "max-time", 0, "stop once the run has worked for `DURATION`, like 90m or 8h")
}

func networkFlags(flags *pflag.FlagSet, network *bool, allow *[]string, who string) {
	flags.BoolVar(network, "network", false, "let "+who+" reach any public address")
	flags.StringSliceVar(allow, "allow", nil, "let "+who+" reach `HOST`, like packages, *.example.com or localhost:5432; may be repeated")
}

func resourceFlags(flags *pflag.FlagSet, r *belay.Resources) {
	flags.Func("memory", "the `SIZE` of the memory that commands may use, like 4GiB (default: half of the machine's)", func(written string) error {
		return r.Memory.UnmarshalText([]byte(written))
	})
	flags.Float64Var(&r.CPUs, "cpus", 0, "let commands keep `N` processors busy (default: all)")
	flags.IntVar(&r.Processes, "processes", 0, "let commands have `N` processes at once (default: 2048)")
}

func onlyFlag(flags *pflag.FlagSet, only *belay.Half) {
	flags.StringVar((*string)(only), "only", "", "go back with one `HALF`, files or conversation, and keep the other as it is now")
}

func verifyFlag(flags *pflag.FlagSet, verify *string) {
	flags.StringVar(verify, "verify", "", "send the agent back until `COMMAND` succeeds")
}

// labelFlag is repeated, and unlike pflag's own takes a value with commas in it.
func labelFlag(flags *pflag.FlagSet, labels *map[string]string, usage string) {
	flags.Func("label", usage+" `KEY=VALUE`; may be repeated", func(written string) error {
		key, value, ok := strings.Cut(written, "=")
		if !ok {
			return errors.New("write it as KEY=VALUE")
		}
		if *labels == nil {
			*labels = map[string]string{}
		}
		(*labels)[key] = value
		return nil
	})
}

func fallbackFlag(flags *pflag.FlagSet, fallback *string) {
	flags.StringVar(fallback, "fallback", "", "a `MODEL` to take any call for which the first is unavailable")
}

func effortFlag(flags *pflag.FlagSet, effort *string) {
	flags.StringVar(effort, "effort", "", "how hard the model thinks, as a `LEVEL`: "+strings.Join(catalog.Efforts(), ", "))
}

// attachments is the flag that reads image files.
type attachments struct{ images *[][]byte }

func attachFlag(flags *pflag.FlagSet, images *[][]byte) {
	flags.Var(attachments{images}, "attach", "show the model the image in `FILE` with the prompt; may be repeated")
}

func (attachments) String() string { return "" }
func (attachments) Type() string   { return "file" }

func (a attachments) Set(path string) error {
	data, err := profile.ReadImage(path)
	*a.images = append(*a.images, data)
	return err
}

func startFlags(flags *pflag.FlagSet, id *string, detach *bool) {
	flags.StringVar(id, "id", "", "name the run; the same command with the same `ID` again is the same run")
	flags.BoolVar(detach, "detach", false, "print the run's id, and return")
}

// onePrompt accepts n arguments, and a prompt after them.
func onePrompt(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > n+1 {
			return errors.New("the prompt must be one argument; put quotes around it")
		}
		return cobra.MinimumNArgs(n)(cmd, args)
	}
}

// readPrompt returns the prompt in args, which has one element or none.
func readPrompt(args []string) (string, error) {
	if prompt := strings.Join(args, ""); prompt != "-" {
		return prompt, nil
	}
	prompt, err := text.Read(os.Stdin, starter.MaxPrompt)
	if err != nil {
		return "", belay.Invalid("read the prompt: %w", err)
	}
	return prompt, nil
}

func turnFlag(flags *pflag.FlagSet, turn *string, meaning string) {
	flags.StringVar(turn, "turn", "", "the `TURN` "+meaning+": a number, or a checkpoint's name")
}

func modelFlag(flags *pflag.FlagSet, model *string) {
	flags.StringVar(model, "model", "", "go on with another model, as `PROVIDER/NAME`")
}

func profileFlags(flags *pflag.FlagSet, trust *bool, name *string, verb string) {
	flags.StringVar(name, "profile", "", verb+" the profile with this `NAME` or path; belay profiles lists them")
	flags.BoolVar(trust, "trust", false, "let a file in a repository grant itself secrets, the network, MCP servers and host commands")
}

func changeFlags(flags *pflag.FlagSet, trust *bool, changes *starter.Changes) {
	modelFlag(flags, &changes.Model)
	verifyFlag(flags, &changes.Verify)
	profileFlags(flags, trust, &changes.Profile, "go on with")
	flags.StringVar(&changes.Environment, "environment", "", "go on in the environment with this `NAME`; belay env ls lists them")
	networkFlags(flags, &changes.Network, &changes.Allow, "sandboxed commands")
	resourceFlags(flags, &changes.Resources)
	fallbackFlag(flags, &changes.Fallback)
	effortFlag(flags, &changes.Effort)
	attachFlag(flags, &changes.Images)
	limitFlags(flags, &changes.Limits)
}
