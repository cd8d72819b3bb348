package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/internal/server/users"
)

func userCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "user",
		Short: "Give other people tokens and roles on this server",
		Long: `Give other people tokens and roles on this server.

A viewer reads. A member starts runs in the sandbox, and steers their own. An
admin can do all that you can.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	var settings users.Settings
	forName := func(use, short string, do func(ctx context.Context, name string) error) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(1), RunE: a.withClient(func(ctx context.Context, args []string) error {
			settings.Name = args[0]
			return do(ctx, args[0])
		})}
	}
	add := forName("add NAME --role ROLE", "Add a user, and print their token", func(ctx context.Context, _ string) error {
		return a.printToken(a.users.AddUser(ctx, settings))
	})
	set := forName("set NAME", "Change a user", func(ctx context.Context, _ string) error {
		user, err := a.users.ChangeUser(ctx, settings)
		return printResult(a.output, user, err, func() { a.printUsers(user) })
	})
	userFlags(add.Flags(), &settings)
	userFlags(set.Flags(), &settings)
	cobra.CheckErr(add.MarkFlagRequired("role"))
	cmd.AddCommand(add, set,
		&cobra.Command{Use: "ls", Short: "List the users, with what they have spent this month", Args: cobra.NoArgs, RunE: a.withClient(func(ctx context.Context, _ []string) error {
			all, err := a.users.Users(ctx)
			return printResult(a.output, all, err, func() { a.printUsers(all...) })
		})},
		forName("token NAME", "Revoke a user's token and sessions, and print a new token", func(ctx context.Context, name string) error {
			return a.printToken(a.users.ReplaceToken(ctx, name))
		}),
		forName("rm NAME", "Remove a user; their runs stay", func(ctx context.Context, name string) error {
			return printResult(a.output, struct{}{}, a.users.RemoveUser(ctx, name), func() { a.out.Printf(view.Plain, "the user %s is removed", name) })
		}),
	)
	return cmd
}

func userFlags(flags *pflag.FlagSet, s *users.Settings) {
	flags.Func("role", "their `ROLE`: viewer, member or admin", func(written string) error {
		s.Role = new(access.Role(written))
		return nil
	})
	flags.Func("identity", "the email `ADDRESS`, or the subject, with which they sign in at the OpenID provider", func(written string) error {
		s.Identity = &written
		return nil
	})
	flags.Func("secrets", "the `NAMES` of the secrets that a member's runs may have, with commas between", func(written string) error {
		s.Secrets = new(slices.Compact(strings.Fields(strings.ReplaceAll(written, ",", " "))))
		if *s.Secrets == nil {
			*s.Secrets = []string{}
		}
		return nil
	})
	flags.Func("budget", "let their runs cost `USD` dollars a month; 0 is no limit", func(written string) error {
		dollars, err := strconv.ParseFloat(written, 64)
		s.Budget = &dollars
		return err
	})
}

func (o output) printToken(token string, err error) error {
	result := struct {
		Token string `json:"token"`
	}{token}
	return printResult(o, result, err, func() { o.out.Printf(view.Plain, "%s", token) })
}

func (o output) printUsers(all ...access.User) {
	var rows [][]string
	for _, u := range all {
		spent := fmt.Sprintf("$%.2f", u.Spent)
		if u.Budget > 0 {
			spent += fmt.Sprintf(" of $%g", u.Budget)
		}
		rows = append(rows, []string{u.Name, string(u.Role), spent, u.Identity, strings.Join(u.Secrets, ",")})
	}
	o.out.Table([]string{"NAME", "ROLE", "THIS MONTH", "IDENTITY", "SECRETS"}, rows)
	if len(all) == 0 {
		o.log.Printf(view.Plain, "no users yet; add one with: belay user add NAME --role member")
	}
}
