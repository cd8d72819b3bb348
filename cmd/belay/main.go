// Belay carries an AI agent's task to its end, through any crash.
package main

import (
	"os"

	"github.com/belay/belay/internal/cli"
	"github.com/belay/belay/internal/engine"
)

func main() {
	os.Exit(cli.Main(engine.Start))
}
