// Command belay-supervisor is the small program that Belay copies to another machine, to run commands there.
// Nobody runs it by hand.
package main

import (
	"fmt"
	"os"

	"github.com/belay/belay/internal/providers/remote/daemon"
)

func main() {
	if err := daemon.Main(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "belay-supervisor:", err)
		os.Exit(1)
	}
}
