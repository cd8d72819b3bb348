package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/machines"
	"github.com/belay/belay/internal/cli/view"
)

func envCommand(a *app) *cobra.Command {
	list := a.inHome(func(ctx context.Context, args []string) error {
		listing, err := machines.List(ctx, a.home, strings.Join(args, ""))
		return printResult(a.output, listing, err, func() { printEnvironments(a.out, listing) })
	})
	var force bool
	remove := &cobra.Command{
		Use:   "rm NAME",
		Short: "Destroy a machine, named by its id, its key or its run",
		Long: `Destroy a machine, named by its id, its key or its run. On a host that runs share,
that ends the run's processes and deletes its files there.

A run that is still open gets another, and goes on from its last step.`,
		Args: cobra.ExactArgs(1),
		RunE: a.inHome(func(ctx context.Context, args []string) error {
			removed, err := machines.Remove(ctx, a.home, args[0], force)
			return printResult(a.output, removed, err, func() {
				for _, m := range removed {
					a.out.Printf(view.Plain, "removed %s", m.Key)
				}
			})
		}),
	}
	remove.Flags().BoolVar(&force, "force", false, "forget the machine even if it cannot be destroyed")
	cmd := &cobra.Command{Use: "env", Short: "List the environments, and look after their machines", Args: cobra.NoArgs, RunE: list}
	cmd.AddCommand(
		&cobra.Command{Use: "ls", Short: "List the environments with what they can do, and the machines that are live", Args: cobra.NoArgs, RunE: list},
		&cobra.Command{Use: "show NAME", Short: "Show one environment with its machines, or the machine of a run", Args: cobra.ExactArgs(1), RunE: list},
		remove,
	)
	return cmd
}

func printEnvironments(screen *view.Screen, listing machines.Listing) {
	var environments, live [][]string
	for _, env := range listing.Environments {
		environments = append(environments, []string{env.Name, describeHosts(env), describeCapabilities(env.Capabilities)})
	}
	for _, m := range listing.Machines {
		live = append(live, []string{m.Key, m.Environment, cmp.Or(m.ID, "-"), m.Status, cmp.Or(m.Run, "-"), humanize.Time(m.Created)})
	}
	screen.Table([]string{"ENVIRONMENT", "WHERE", "CAN"}, environments)
	if len(environments) > 0 && len(live) > 0 {
		screen.Printf(view.Plain, "")
	}
	screen.Table([]string{"KEY", "ENVIRONMENT", "MACHINE", "STATUS", "RUN", "CREATED"}, live)
}

func describeHosts(env machines.Environment) string {
	var hosts []string
	for _, h := range env.Hosts {
		name := cmp.Or(h.Name, "a machine for each run")
		if h.Capacity > 0 {
			name += fmt.Sprintf(" (%d at once)", h.Capacity)
		}
		hosts = append(hosts, name)
	}
	if len(hosts) == 0 && env.Capabilities.Creates {
		return "a machine for each run"
	}
	return cmp.Or(strings.Join(hosts, ", "), "this machine")
}

func describeCapabilities(can belay.Capabilities) string {
	var words []string
	for _, c := range []struct {
		has  bool
		word string
	}{{can.Isolated, "confine"}, {can.Proxy, "allow-lists"}, {can.Images, "images"}, {can.Mounts, "mounts"}, {can.Hides, "hide files"}, {can.Resources, "limits"}} {
		if c.has {
			words = append(words, c.word)
		}
	}
	return strings.Join(words, ", ")
}
